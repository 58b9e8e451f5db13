#include "libs/trace_import/binaries.h"

#include <fcntl.h>
#include <sys/auxv.h>

#include "kiln/trace/v1/symbols.rpc.h"
#include "libs/base/arena.h"
#include "libs/base/file.h"
#include "libs/base/mapping.h"
#include "libs/base/sha256.h"
#include "libs/base/text.h"
#include "libs/base/vector.h"
#include "libs/symbols/debug_files.h"

enum {
    PIECE_BYTES = 1 << 20,
    MAX_KERNEL_FILE_BYTES = 256 << 20,
};

/* The files of one binary. The first is in memory, and each other is mapped while it is needed. */
struct binary_files {
    const struct binary_sender *sender;
    const char *name;
    struct span first;
    struct arena arena;
    VECTOR(char *) paths;
    VECTOR(char *) sums;
};

static void binary_files_cleanup(struct binary_files *files) {
    arena_cleanup(&files->arena);
    vector_cleanup(&files->paths);
    vector_cleanup(&files->sums);
}

static int add_bytes(struct binary_files *files, const char *path, struct span bytes) {
    struct digest digest = sha256_of(bytes);
    char *sum = arena_strdup(&files->arena, digest_to_hex(&digest).text);
    char *copy = arena_strdup(&files->arena, path);
    if (!sum || !copy || vector_push(&files->paths, copy) < 0)
        return -ENOMEM;
    return vector_push(&files->sums, sum);
}

static int add_debug_file(void *files, const char *path, struct error *err) {
    AUTO(mapping) struct mapping file = {0};
    int r = mapping_of_path(path, &file);
    return r < 0 ? error_wrap(err, r, "%s", path) : add_bytes(files, path, file.bytes);
}

static int upload(const struct binary_files *files, size_t index, struct error *err) {
    const char *path = files->paths.items[index];
    AUTO(mapping) struct mapping file = {0};
    AUTO(rpc_stream) struct rpc_stream *stream = NULL;
    int r = index ? mapping_of_path(path, &file) : 0;
    if (r < 0)
        return r;
    r = kiln_trace_v1_symbol_service_upload_file_start(files->sender->client, &stream, err);
    if (r < 0)
        return r;
    struct cursor in = cursor_over(index ? file.bytes : files->first);
    TRACE(UploadFileRequest) request = TRACE_INIT(UPLOAD_FILE_REQUEST);
    request.sha256 = files->sums.items[index];
    request.size_bytes = in.rest.size;
    do {
        files->sender->feedback->progress("uploading", path_basename(path),
                                          request.size_bytes - in.rest.size, request.size_bytes);
        request.data = field_of_span(
            cursor_take(&in, in.rest.size < PIECE_BYTES ? in.rest.size : PIECE_BYTES));
    } while (rpc_stream_write(stream, &request.base, NULL) == 0 && in.rest.size > 0);
    rpc_stream_close(stream);
    for (const ProtobufCMessage *response; (r = rpc_stream_read(stream, &response, err)) > 0;)
        continue;
    return r;
}

static int upload_missing(const struct binary_files *files, struct error *err) {
    TRACE(FindMissingFilesRequest) request = TRACE_INIT(FIND_MISSING_FILES_REQUEST);
    request.sha256 = files->sums.items;
    request.n_sha256 = files->sums.count;
    AUTO(rpc_message) TRACE(FindMissingFilesResponse) *missing = NULL;
    int r = kiln_trace_v1_symbol_service_find_missing_files(files->sender->client, &request,
                                                            &missing, err);
    if (r < 0)
        return r;
    /* The answer keeps the order of the question. */
    for (size_t i = 0, next = 0; i < files->sums.count && next < missing->n_sha256; i++) {
        if (strcmp(files->sums.items[i], missing->sha256[next]) != 0)
            continue;
        next++;
        r = upload(files, i, err);
        if (r < 0)
            return r;
    }
    return 0;
}

/* Has the service index the files as one binary. `kernel_id` is empty for an ELF file. */
static int add_to_service(const struct binary_files *files, const char *kernel_id,
                          struct sent_binary *ret, struct error *err) {
    int r = upload_missing(files, err);
    if (r < 0)
        return r;
    files->sender->feedback->progress("indexing", path_basename(files->name), 0, 0);
    TRACE(AddBinaryRequest) request = TRACE_INIT(ADD_BINARY_REQUEST);
    request.sha256 = files->sums.items;
    request.n_sha256 = files->sums.count;
    request.build_id = (char *)kernel_id;
    AUTO(rpc_message) TRACE(AddBinaryResponse) *response = NULL;
    r = kiln_trace_v1_symbol_service_add_binary(files->sender->client, &request, &response, err);
    if (r < 0)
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

static int send_with_debug_files(struct binary_files *files, const struct elf_file *file,
                                 struct sent_binary *ret, struct error *err) {
    int r = files->sums.count > 0 ? 0 : add_bytes(files, files->name, file->bytes);
    if (r < 0)
        return r;
    const struct flag_list *dirs = files->sender->debug_dirs;
    struct debug_search search = {dirs->items, dirs->count, add_debug_file, files};
    r = debug_files_find(files->name, file, &search, err);
    if (r < 0)
        return r;
    return add_to_service(files, "", ret, err);
}

static int send_elf(const struct binary_sender *sender, const char *path,
                    const struct elf_file *file, bool needs_sha256, struct sent_binary *ret,
                    struct error *err) {
    AUTO(binary_files) struct binary_files files = {sender, path, .first = file->bytes};
    *ret = (struct sent_binary){.id = elf_file_build_id(file)};
    if (needs_sha256 || !*ret->id.text) {
        if (add_bytes(&files, path, file->bytes) < 0)
            return -ENOMEM;
        memcpy(ret->sha256.text, files.sums.items[0], sizeof(ret->sha256.text));
    }
    if (!*ret->id.text)
        memcpy(ret->id.text, ret->sha256.text, sizeof(ret->id.text));
    AUTO(rpc_message) TRACE(GetBinaryResponse) *response = NULL;
    int r = get_known(sender, ret->id.text, &response, err);
    if (r < 0)
        return r;
    const TRACE(BinaryInfo) *known = response ? response->binary : NULL;
    bool is_known = known && known->code_bytes == elf_file_code_bytes(file);
    if (is_known && known->has_debug_info && known->missing_file_count == 0 &&
        (known->has_code || !elf_file_has_code(file)))
        return 0;
    struct error own = {0};
    r = send_with_debug_files(&files, file, ret, &own);
    /* A read-only token makes do with what is there. */
    return r == 0 || (r == -EACCES && is_known) ? 0 : error_set(err, r, "%s", error_text(&own, r));
}

static int send_path(const struct binary_sender *sender, const char *path, bool needs_sha256,
                     struct sent_binary *ret, struct error *err) {
    AUTO(mapping) struct mapping mapping = {0};
    int r = mapping_of_path(path, &mapping);
    if (r < 0)
        return r == -EINVAL ? error_set(err, r, "not a regular file") : r;
    AUTO(elf_file) struct elf_file file = {0};
    r = elf_file_open(mapping.bytes, &file, err);
    if (r < 0)
        return r;
    return send_elf(sender, path, &file, needs_sha256, ret, err);
}

int send_binary(const struct binary_sender *sender, const char *path, bool needs_sha256,
                struct sent_binary *ret, struct error *err) {
    int r = send_path(sender, path, needs_sha256, ret, err);
    return r < 0 ? error_wrap(err, r, "%s", path) : 0;
}

/* --- What a recording names. */

static int send_kernel(const struct binary_sender *sender, const char *recorded_id,
                       struct sent_binary *ret, struct error *err) {
    AUTO(buffer) struct buffer text = {0};
    file_read(AT_FDCWD, "/sys/kernel/notes", MAX_KERNEL_FILE_BYTES, &text);
    struct build_id id = build_id_of_notes(buffer_span(&text));
    if (*recorded_id ? !build_id_matches(recorded_id, id.text) : !sender->is_from_this_boot)
        return 0;
    AUTO(rpc_message) TRACE(GetBinaryResponse) *known = NULL;
    int r = *id.text ? get_known(sender, id.text, &known, err) : 0;
    if (r < 0)
        return r;
    if (known) {
        ret->id = id;
        return 0;
    }
    text.size = 0;
    if (file_read(AT_FDCWD, "/proc/kallsyms", MAX_KERNEL_FILE_BYTES, &text) < 0)
        return 0;
    AUTO(binary_files)
    struct binary_files files = {sender, "kallsyms", .first = buffer_span(&text)};
    r = add_bytes(&files, files.name, files.first);
    if (r < 0)
        return r;
    return add_to_service(&files, id.text, ret, err);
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
                       : is_vdso         ? sender->is_from_this_boot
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
