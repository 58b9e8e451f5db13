#include "libs/trace_import/binaries.h"

#include <fcntl.h>
#include <sys/auxv.h>

#include "cli/progress.h"
#include "kiln/trace/v1/symbols.rpc.h"
#include "libs/base/file.h"
#include "libs/base/mapping.h"
#include "libs/base/sha256.h"
#include "libs/base/text.h"
#include "libs/symbols/debug_files.h"

enum {
    PIECE_BYTES = 1 << 20,
    MAX_KERNEL_FILE_BYTES = 256 << 20,
};

/* The files of one binary. The first is in memory, and each other is mapped while it is needed. */
struct parcel {
    const struct binary_sender *sender;
    const char *name;
    struct span first;
    struct arena arena;
    VECTOR(char *) paths;
    VECTOR(char *) sums;
};

static void parcel_cleanup(struct parcel *parcel) {
    arena_cleanup(&parcel->arena);
    vector_cleanup(&parcel->paths);
    vector_cleanup(&parcel->sums);
}

static int add_bytes(struct parcel *parcel, const char *path, struct span bytes) {
    struct digest digest = sha256_of(bytes);
    char *sum = arena_strdup(&parcel->arena, digest_to_hex(&digest).text);
    char *copy = arena_strdup(&parcel->arena, path);
    return sum && copy ? vector_push(&parcel->paths, copy) ?: vector_push(&parcel->sums, sum)
                       : -ENOMEM;
}

static int add_debug_file(void *parcel, const char *path, struct error *err) {
    AUTO(mapping) struct mapping file = {0};
    int r = mapping_of_path(path, &file);
    return r < 0 ? error_wrap(err, r, "%s", path) : add_bytes(parcel, path, file.bytes);
}

static int upload(const struct parcel *parcel, size_t index, struct error *err) {
    const char *path = parcel->paths.items[index];
    AUTO(mapping) struct mapping file = {0};
    AUTO(rpc_stream) struct rpc_stream *stream = NULL;
    int r =
        (index ? mapping_of_path(path, &file) : 0)
            ?: kiln_trace_v1_symbol_service_upload_file_start(parcel->sender->client, &stream, err);
    if (r < 0)
        return r;
    struct cursor in = cursor_over(index ? file.bytes : parcel->first);
    TRACE(UploadFileRequest) request = TRACE_INIT(UPLOAD_FILE_REQUEST);
    request.sha256 = parcel->sums.items[index];
    request.size_bytes = in.rest.size;
    do {
        progress_show("uploading", path_basename(path), request.size_bytes - in.rest.size,
                      request.size_bytes);
        request.data = field_of_span(
            cursor_take(&in, in.rest.size < PIECE_BYTES ? in.rest.size : PIECE_BYTES));
    } while (rpc_stream_write(stream, &request.base, NULL) == 0 && in.rest.size > 0);
    rpc_stream_close(stream);
    for (const ProtobufCMessage *response; (r = rpc_stream_read(stream, &response, err)) > 0;)
        continue;
    return r;
}

static int deliver(const struct parcel *parcel, const char *kernel_id, struct sent_binary *ret,
                   struct error *err) {
    struct rpc_client *client = parcel->sender->client;
    TRACE(FindMissingFilesRequest) question = TRACE_INIT(FIND_MISSING_FILES_REQUEST);
    TRACE(AddBinaryRequest) request = TRACE_INIT(ADD_BINARY_REQUEST);
    question.sha256 = request.sha256 = parcel->sums.items;
    question.n_sha256 = request.n_sha256 = parcel->sums.count;
    request.build_id = (char *)kernel_id;
    AUTO(rpc_message) TRACE(FindMissingFilesResponse) *missing = NULL;
    int r = kiln_trace_v1_symbol_service_find_missing_files(client, &question, &missing, err);
    for (size_t i = 0, next = 0; r == 0 && i < parcel->sums.count && next < missing->n_sha256; i++)
        if (strcmp(parcel->sums.items[i], missing->sha256[next]) == 0 && ++next)
            r = upload(parcel, i, err);
    progress_show("indexing", path_basename(parcel->name), 0, 0);
    AUTO(rpc_message) TRACE(AddBinaryResponse) *response = NULL;
    if (r < 0 ||
        (r = kiln_trace_v1_symbol_service_add_binary(client, &request, &response, err)) < 0)
        return r;
    snprintf(ret->id.text, sizeof(ret->id.text), "%s",
             response->binary ? response->binary->id : "");
    return 0;
}

/* Gives NULL if the service does not have it. */
static int get_known(const struct binary_sender *sender, char *id, TRACE(GetBinaryResponse) **ret,
                     struct error *err) {
    TRACE(GetBinaryRequest) request = TRACE_INIT(GET_BINARY_REQUEST);
    request.id = id;
    struct error own = {0};
    int r = kiln_trace_v1_symbol_service_get_binary(sender->client, &request, ret, &own);
    return r == 0 || r == -ENOENT ? 0 : error_set(err, r, "%s", error_text(&own, r));
}

static int send_elf(const struct binary_sender *sender, const char *path,
                    const struct elf_file *file, bool needs_sha256, struct sent_binary *ret,
                    struct error *err) {
    AUTO(parcel) struct parcel parcel = {sender, path, .first = file->bytes};
    *ret = (struct sent_binary){.id = elf_file_build_id(file)};
    int r = needs_sha256 || !*ret->id.text ? add_bytes(&parcel, path, file->bytes) : 0;
    if (r == 0 && parcel.sums.count > 0)
        memcpy(ret->sha256.text, parcel.sums.items[0], sizeof(ret->sha256.text));
    if (!*ret->id.text)
        memcpy(ret->id.text, ret->sha256.text, sizeof(ret->id.text));
    AUTO(rpc_message) TRACE(GetBinaryResponse) *response = NULL;
    if (r < 0 || (r = get_known(sender, ret->id.text, &response, err)) < 0)
        return r;
    const TRACE(BinaryInfo) *known = response ? response->binary : NULL;
    bool is_known = known && known->code_bytes == elf_file_code_bytes(file);
    if (is_known && known->has_debug_info && known->missing_file_count == 0 &&
        (known->has_code || !elf_file_has_code(file)))
        return 0;
    struct debug_search search = {sender->debug_dirs->items, sender->debug_dirs->count,
                                  add_debug_file, &parcel};
    struct error own = {0};
    r = (parcel.sums.count ? 0 : add_bytes(&parcel, path, file->bytes))
            ?: debug_files_find(path, file, &search, &own) ?: deliver(&parcel, "", ret, &own);
    /* A read-only token makes do with what is there. */
    return r == 0 || (r == -EACCES && is_known) ? 0 : error_set(err, r, "%s", error_text(&own, r));
}

int send_binary(const struct binary_sender *sender, const char *path, bool needs_sha256,
                struct sent_binary *ret, struct error *err) {
    AUTO(mapping) struct mapping mapping = {0};
    AUTO(elf_file) struct elf_file file = {0};
    int r = mapping_of_path(path, &mapping);
    if (r == -EINVAL)
        error_set(err, r, "not a regular file");
    r = r ?: elf_file_open(mapping.bytes, &file, err) ?: send_elf(sender, path, &file, needs_sha256, ret, err);
    return r < 0 ? error_wrap(err, r, "%s", path) : 0;
}

/* --- What a recording names. */

static int send_kernel(const struct binary_sender *sender, const char *recorded_id,
                       struct sent_binary *ret, struct error *err) {
    AUTO(buffer) struct buffer text = {0};
    file_read(AT_FDCWD, "/sys/kernel/notes", MAX_KERNEL_FILE_BYTES, &text);
    struct build_id id = build_id_of_notes(buffer_span(&text));
    if (*recorded_id ? !build_id_matches(recorded_id, id.text) : !sender->is_recorder)
        return 0;
    AUTO(rpc_message) TRACE(GetBinaryResponse) *known = NULL;
    int r = *id.text ? get_known(sender, id.text, &known, err) : 0;
    if (known)
        ret->id = id;
    text.size = 0;
    if (r < 0 || known || file_read(AT_FDCWD, "/proc/kallsyms", MAX_KERNEL_FILE_BYTES, &text) < 0)
        return r;
    AUTO(parcel) struct parcel parcel = {sender, "kallsyms", .first = buffer_span(&text)};
    return add_bytes(&parcel, parcel.name, parcel.first) ?: deliver(&parcel, id.text, ret, err);
}

static struct span own_vdso(void) {
    const Elf64_Ehdr *header =
        (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR); // NOLINT(*-int-to-ptr)
    return (struct span){
        header, header ? header->e_shoff + (size_t)header->e_shnum * header->e_shentsize : 0};
}

static int send_if_recorded(const struct binary_sender *sender, const TRACE(WantedBinary) *wanted,
                            struct sent_binary *ret, struct error *err) {
    if (strcmp(wanted->path, "[kernel.kallsyms]") == 0)
        return send_kernel(sender, wanted->build_id, ret, err);
    bool is_vdso = strcmp(wanted->path, "[vdso]") == 0;
    struct stat status = {0};
    AUTO(mapping) struct mapping mapping = {0};
    if (!is_vdso && (*wanted->path != '/' || stat(wanted->path, &status) < 0 ||
                     !S_ISREG(status.st_mode) || mapping_of_path(wanted->path, &mapping) < 0))
        return 0;
    AUTO(buffer) struct buffer vdso = {0};
    AUTO(elf_file) struct elf_file file = {0};
    if ((is_vdso && buffer_sink(&vdso, own_vdso()) < 0) ||
        elf_file_open(is_vdso ? buffer_span(&vdso) : mapping.bytes, &file, NULL) < 0 ||
        (file.header.e_type != ET_EXEC && file.header.e_type != ET_DYN))
        return 0;
    struct build_id id = elf_file_build_id(&file);
    bool is_recorded = *wanted->build_id ? build_id_matches(wanted->build_id, id.text)
                       : is_vdso         ? sender->is_recorder
                                         : wanted->inode == status.st_ino;
    return is_recorded ? send_elf(sender, wanted->path, &file, false, ret, err) : 0;
}

int send_wanted_binary(const struct binary_sender *sender, const TRACE(WantedBinary) *wanted,
                       struct sent_binary *ret, struct error *err) {
    *ret = (struct sent_binary){0};
    struct error own = {0};
    int r = send_if_recorded(sender, wanted, ret, &own);
    /* One that cannot be read, such as a kernel that hides its addresses, only goes without names.
     */
    if (r == -EINVAL)
        *ret = (struct sent_binary){0};
    return r == 0 || r == -EINVAL ? 0
                                  : error_set(err, r, "%s: %s", wanted->path, error_text(&own, r));
}

bool has_xray_map(const char *path) {
    AUTO(mapping) struct mapping mapping = {0};
    AUTO(elf_file) struct elf_file file = {0};
    return mapping_of_path(path, &mapping) == 0 && elf_file_open(mapping.bytes, &file, NULL) == 0 &&
           elf_file_section(&file, "xray_instr_map").handle;
}
