/* kiln gpu put | get | list | unpin | rm */
#include <fcntl.h>
#include <inttypes.h>

#include "cli/gpu/client.h"
#include "cli/progress.h"
#include "libs/base/digest_name.h"
#include "libs/base/file.h"
#include "libs/base/sha256.h"
#include "libs/base/staged_file.h"
#include "libs/base/text.h"

enum {
    PIECE_BYTES = 1 << 20,
};

static bool pins;
static const char *output_path;

static int load(struct rpc_client *client, char *digest, bool pin, GPU(LoadBlobResponse) **ret,
                struct error *err) {
    GPU(LoadBlobRequest) request = GPU_INIT(LOAD_BLOB_REQUEST);
    request.digest = digest;
    request.pins = pin;
    return kiln_gpu_v1_gpu_service_load_blob(client, &request, ret, err);
}

/* It is read twice, for its digest and for its bytes, so a pipe's are kept in a file. */
static int open_input(const char *path, struct error *err) {
    bool is_standard = strcmp(path, "-") == 0;
    AUTO(fd) int fd = is_standard ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_wrap(err, negative_errno(), "open %s", path);
    if (S_ISREG(status.st_mode) && lseek(fd, 0, SEEK_CUR) == 0)
        return MOVE_FD(fd);
    const char *directory = getenv("TMPDIR") ?: "/tmp";
    AUTO(fd) int copy = file_create_nameless(directory);
    int r = copy < 0 ? copy : 0;
    char bytes[1 << 16];
    for (ssize_t size; r == 0 && (size = fd_read_full(fd, bytes, sizeof(bytes))) != 0;) {
        if (size < 0)
            return error_wrap(err, (int)size, "read %s", path);
        r = fd_write_all(copy, (struct span){bytes, (size_t)size});
    }
    return r < 0 ? error_wrap(err, r, "write to %s", directory) : MOVE_FD(copy);
}

/* If a write fails, the answer tells why. */
static int send_bytes(struct rpc_stream *stream, GPU(PutBlobRequest) *request, const char *path,
                      int fd, uint64_t size, struct error *err) {
    AUTO(memory) uint8_t *piece = malloc(PIECE_BYTES);
    if (!piece)
        return -ENOMEM;
    int r = kiln_gpu_v1_gpu_service_put_blob_write(stream, request, NULL);
    *request = (GPU(PutBlobRequest))GPU_INIT(PUT_BLOB_REQUEST);
    for (uint64_t offset = 0; offset < size && r >= 0; offset += PIECE_BYTES) {
        progress_show("uploading", path, offset, size);
        request->data =
            (ProtobufCBinaryData){size - offset < PIECE_BYTES ? size - offset : PIECE_BYTES, piece};
        if ((r = fd_read_at(fd, offset, piece, request->data.len)) < 0)
            return error_wrap(err, r, "read %s", path);
        r = kiln_gpu_v1_gpu_service_put_blob_write(stream, request, NULL);
    }
    rpc_stream_close(stream);
    return 0;
}

static int show(const struct options *options, const ProtobufCMessage *response,
                const GPU(Blob) *blob) {
    if (options->json)
        return print_json(response);
    puts(blob ? blob->digest : "");
    return 0;
}

static int put_file(const struct options *options, struct rpc_client *client, const char *path,
                    struct error *err) {
    AUTO(fd) int fd = open_input(path, err);
    if (fd < 0)
        return fd;
    struct digest digest;
    int64_t size = sha256_of_file(fd, &digest);
    if (size < 0)
        return error_wrap(err, (int)size, "read %s", path);
    char name[sizeof(struct digest_hex) + 24];
    snprintf(name, sizeof(name), "%s/%" PRId64, digest_to_hex(&digest).text, size);
    GPU(PutBlobRequest) request = GPU_INIT(PUT_BLOB_REQUEST);
    request.digest = name;
    request.pins = pins;
    AUTO(rpc_stream) struct rpc_stream *stream = NULL;
    int r = kiln_gpu_v1_gpu_service_put_blob_start(client, &stream, err)
                ?: send_bytes(stream, &request, path, fd, (uint64_t)size, err);
    progress_clear();
    const GPU(PutBlobResponse) *response;
    if (r < 0 || (r = kiln_gpu_v1_gpu_service_put_blob_read(stream, &response, err)) <= 0)
        return r == -EINVAL ? error_wrap(err, r, "%s changed while it was read", path) : r ?: -EIO;
    return show(options, &response->base, response->blob);
}

static int put(const struct options *options, struct error *err) {
    AUTO(rpc_client) struct rpc_client *client = NULL;
    int r = expect_operands(options, 1, 1, "a file or a digest", err)
                ?: connect_to_gpu(options, &client, err);
    char *operand = options->operands[0];
    if (r < 0 || digest_name_parse(operand, &(struct digest_name){0}, NULL) < 0 ||
        access(operand, F_OK) == 0)
        return r ?: put_file(options, client, operand, err);
    AUTO(rpc_message) GPU(LoadBlobResponse) *response = NULL;
    r = load(client, operand, pins, &response, err);
    return r < 0 ? r : show(options, &response->base, response->blob);
}

struct download {
    struct export_file file;
    struct sha256 hash;
};

static int write_page(void *context, const void *page, struct error *err) {
    struct download *download = context;
    struct span bytes = span_of_field(((const GPU(GetBlobResponse) *)page)->data);
    sha256_add(&download->hash, bytes);
    return export_file_write(&download->file, bytes, err);
}

/* `fd` is where the bytes go in place of the output, or -1. */
static int download_blob(struct rpc_client *client, char *digest, int fd, struct error *err) {
    GPU(GetBlobRequest) request = GPU_INIT(GET_BLOB_REQUEST);
    request.digest = digest;
    struct download download = {.file = {output_path, fd < 0 ? -1 : dup(fd)}};
    sha256_start(&download.hash);
    int r = read_pages(client, kiln_gpu_v1_gpu_service_get_blob_start, &request.base, write_page,
                       &download, err);
    export_file_cleanup(&download.file);
    struct digest_name wanted;
    struct digest found = sha256_finish(&download.hash);
    if (r == 0 && (r = digest_name_parse(digest, &wanted, err)) == 0 &&
        !digest_equal(&wanted.digest, &found))
        return error_set(
            err, -EBADMSG,
            "the blob has been changed on the device: `kiln gpu rm` it, and put it again");
    return r;
}

/* A file appears whole and verified, or not at all. */
static int download_to_file(struct rpc_client *client, char *digest, struct error *err) {
    char path[PATH_MAX];
    char directory[PATH_MAX];
    AUTO(staged_file) struct staged_file file = {0};
    int r = realpath(output_path, path) ? 0 : file_locate(output_path, path);
    if (r == 0 && path_format(directory, "%s", path) == 0 && path_go_up(directory))
        r = staged_file_open(&file, AT_FDCWD, directory, 0666);
    if (r == 0 && (r = download_blob(client, digest, file.fd, err)) < 0)
        return r;
    r = r ?: staged_file_commit(&file, path);
    return r < 0 ? error_wrap(err, r, "write to %s", output_path) : 0;
}

static int get(const struct options *options, struct error *err) {
    int r = expect_operands(options, 1, 1, "a digest", err);
    if (r == 0 && !output_path && isatty(STDOUT_FILENO))
        return error_set(err, -EINVAL, "name a file with -o, or redirect the output");
    AUTO(rpc_client) struct rpc_client *client = NULL;
    if (r < 0 || (r = connect_to_gpu(options, &client, err)) < 0)
        return r;
    char *digest = options->operands[0];
    AUTO(rpc_message) GPU(LoadBlobResponse) *loaded = NULL;
    if (strchr(digest, '/') && (r = load(client, digest, false, &loaded, err)) < 0)
        return r;
    struct stat status;
    bool is_file = output_path && strcmp(output_path, "-") != 0 &&
                   (stat(output_path, &status) < 0 || S_ISREG(status.st_mode));
    return is_file ? download_to_file(client, digest, err) : download_blob(client, digest, -1, err);
}

static int list(const struct options *options, struct error *err) {
    AUTO(rpc_client) struct rpc_client *client = NULL;
    AUTO(rpc_message) GPU(ListBlobsResponse) *response = NULL;
    GPU(ListBlobsRequest) request = GPU_INIT(LIST_BLOBS_REQUEST);
    int r = connect_to_gpu(options, &client, err);
    if (r < 0 || (r = kiln_gpu_v1_gpu_service_list_blobs(client, &request, &response, err)) < 0)
        return r;
    if (options->json)
        return print_json(&response->base);
    if (response->n_blobs == 0)
        puts("No blob is resident. `kiln gpu put FILE` uploads one.");
    else
        printf("%-64s %10s %6s %10s\n", "Digest", "Size", "Hits", "Idle");
    for (size_t i = 0; i < response->n_blobs; i++) {
        const GPU(Blob) *blob = response->blobs[i];
        printf("%s %10s %6" PRIu64 " %10s%s%s\n", blob->digest,
               quantity_of_bytes(blob->size_bytes).text, blob->hit_count,
               quantity_of_ns(blob->idle_ns).text, blob->is_pinned ? "  pinned" : "",
               blob->is_in_use ? "  in use" : "");
    }
    return 0;
}

static int unpin(const struct options *options, struct error *err) {
    AUTO(rpc_client) struct rpc_client *client = NULL;
    int r = expect_operands(options, 1, SIZE_MAX, "a digest", err)
                ?: connect_to_gpu(options, &client, err);
    for (char *const *digest = options->operands; r == 0 && *digest; digest++) {
        AUTO(rpc_message) GPU(UnpinBlobResponse) *response = NULL;
        GPU(UnpinBlobRequest) request = GPU_INIT(UNPIN_BLOB_REQUEST);
        request.digest = *digest;
        r = kiln_gpu_v1_gpu_service_unpin_blob(client, &request, &response, err);
    }
    return r;
}

static int delete (const struct options *options, struct error *err) {
    AUTO(rpc_client) struct rpc_client *client = NULL;
    int r = expect_operands(options, 1, SIZE_MAX, "a digest", err)
                ?: connect_to_gpu(options, &client, err);
    for (char *const *digest = options->operands; r == 0 && *digest; digest++) {
        AUTO(rpc_message) GPU(DeleteBlobResponse) *response = NULL;
        GPU(DeleteBlobRequest) request = GPU_INIT(DELETE_BLOB_REQUEST);
        request.digest = *digest;
        r = kiln_gpu_v1_gpu_service_delete_blob(client, &request, &response, err);
    }
    return r;
}

const struct command gpu_blob_commands[] = {
    {"gpu put", "Make a file, or a blob of the shared store, resident. Prints its digest.", true,
     put,
     "kiln gpu put FILE | HASH | HASH/SIZE\n\n"
     "A blob is uploaded once, and stays until its memory is needed. - is standard input.\n\n"
     "  kiln gpu put weights.bin --pin\n"
     "  KILN_REMOTE=grpc://store:8980 kiln gpu put 9f86d081...0a08/1048576",
     (const struct flag[]){
         {"pin", FLAG_SWITCH, &pins, NULL, "Never evict it, until `kiln gpu unpin`."},
         {0},
     }},
    {"gpu get", "Read a resident blob back, and check it against its digest.", false, get,
     "kiln gpu get DIGEST [-o FILE]\n\n  kiln gpu get $(kiln gpu put weights.bin) -o copy.bin",
     (const struct flag[]){
         {"o", FLAG_TEXT, &output_path, "FILE", "Default: standard output."},
         {0},
     }},
    {"gpu list", "List the resident blobs, the next to be evicted first.", true, .run = list},
    {"gpu unpin", "Let blobs be evicted again.", false, unpin, .usage = "kiln gpu unpin DIGEST..."},
    {"gpu rm", "Take blobs off the device, pinned or not.", false, delete,
     .usage = "kiln gpu rm DIGEST..."},
    {0},
};
