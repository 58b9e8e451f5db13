#include "libs/gpu_client/blobs.h"

#include <fcntl.h>
#include <inttypes.h>

#include "libs/base/digest_name.h"
#include "libs/base/file.h"
#include "libs/base/sha256.h"
#include "libs/base/staged_file.h"
#include "libs/base/text.h"
#include "libs/client/export_file.h"
#include "libs/client/pages.h"

enum {
    PIECE_BYTES = 1 << 20,
};

/* --- Uploads. */

static int copy_to_temporary_file(int fd, const char *path, struct error *err) {
    const char *directory = getenv("TMPDIR") ?: "/tmp";
    AUTO(fd) int copy = file_create_nameless(directory);
    if (copy < 0)
        return error_wrap(err, copy, "write to %s", directory);
    char bytes[1 << 16];
    for (ssize_t size; (size = fd_read_full(fd, bytes, sizeof(bytes))) != 0;) {
        if (size < 0)
            return error_wrap(err, (int)size, "read %s", path);
        int r = fd_write_all(copy, (struct span){bytes, (size_t)size});
        if (r < 0)
            return error_wrap(err, r, "write to %s", directory);
    }
    return MOVE_FD(copy);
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
    return copy_to_temporary_file(fd, path, err);
}

/* If a write fails, the answer tells why. */
static int send_bytes(struct rpc_stream *stream, const struct gpu_upload *upload, int fd,
                      const struct digest *digest, uint64_t size, struct error *err) {
    AUTO(memory) uint8_t *piece = malloc(PIECE_BYTES);
    if (!piece)
        return -ENOMEM;
    char name[sizeof(struct digest_hex) + 24];
    snprintf(name, sizeof(name), "%s/%" PRIu64, digest_to_hex(digest).text, size);
    GPU(PutBlobRequest) first = GPU_INIT(PUT_BLOB_REQUEST);
    first.digest = name;
    first.pins = upload->pins;
    bool is_open = kiln_gpu_v1_gpu_service_put_blob_write(stream, &first, NULL) >= 0;
    for (uint64_t offset = 0; offset < size && is_open; offset += PIECE_BYTES) {
        upload->feedback->progress("uploading", upload->path, offset, size);
        GPU(PutBlobRequest) next = GPU_INIT(PUT_BLOB_REQUEST);
        next.data =
            (ProtobufCBinaryData){size - offset < PIECE_BYTES ? size - offset : PIECE_BYTES, piece};
        int r = fd_read_at(fd, offset, piece, next.data.len);
        if (r < 0)
            return error_wrap(err, r, "read %s", upload->path);
        is_open = kiln_gpu_v1_gpu_service_put_blob_write(stream, &next, NULL) >= 0;
    }
    rpc_stream_close(stream);
    return 0;
}

static int put_blob(struct rpc_client *client, const struct gpu_upload *upload, int fd,
                    const struct digest *digest, uint64_t size, GPU(PutBlobResponse) **ret,
                    struct error *err) {
    AUTO(rpc_stream) struct rpc_stream *stream = NULL;
    int r = kiln_gpu_v1_gpu_service_put_blob_start(client, &stream, err);
    if (r < 0)
        return r;
    r = send_bytes(stream, upload, fd, digest, size, err);
    upload->feedback->progress_end();
    if (r < 0)
        return r;
    const GPU(PutBlobResponse) *response;
    r = kiln_gpu_v1_gpu_service_put_blob_read(stream, &response, err);
    if (r <= 0)
        return r < 0 ? r : -EIO;
    return copy_page(&response->base, (ProtobufCMessage **)ret);
}

int gpu_upload_blob(struct rpc_client *client, const struct gpu_upload *upload,
                    GPU(PutBlobResponse) **ret, struct error *err) {
    AUTO(fd) int fd = open_input(upload->path, err);
    if (fd < 0)
        return fd;
    struct digest digest;
    int64_t size = sha256_of_file(fd, &digest);
    if (size < 0)
        return error_wrap(err, (int)size, "read %s", upload->path);
    int r = put_blob(client, upload, fd, &digest, (uint64_t)size, ret, err);
    return r == -EINVAL ? error_wrap(err, r, "%s changed while it was read", upload->path) : r;
}

/* --- Downloads. */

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

/* `fd` is where the bytes go in place of `path`, or -1. */
static int download_and_verify(struct rpc_client *client, const char *digest, const char *path,
                               int fd, struct error *err) {
    GPU(GetBlobRequest) request = GPU_INIT(GET_BLOB_REQUEST);
    request.digest = (char *)digest;
    struct download download = {.file = {path, fd < 0 ? -1 : dup(fd)}};
    sha256_start(&download.hash);
    int r = read_pages(client, kiln_gpu_v1_gpu_service_get_blob_start, &request.base, write_page,
                       &download, err);
    export_file_cleanup(&download.file);
    struct digest found = sha256_finish(&download.hash);
    if (r < 0)
        return r;
    struct digest_name wanted;
    r = digest_name_parse(digest, &wanted, err);
    if (r < 0)
        return r;
    if (!digest_equal(&wanted.digest, &found))
        return error_set(
            err, -EBADMSG,
            "the blob has been changed on the device: `kiln gpu rm` it, and put it again");
    return 0;
}

/* Gives the file that `path` leads to, in PATH_MAX bytes, and stages a new one beside it. */
static int stage_beside(const char *path, char *ret_target, struct staged_file *ret) {
    int r = realpath(path, ret_target) ? 0 : file_locate(path, ret_target);
    if (r < 0)
        return r;
    char directory[PATH_MAX];
    r = path_format(directory, "%s", ret_target);
    if (r < 0)
        return r;
    path_go_up(directory);
    return staged_file_open(ret, AT_FDCWD, directory, 0666);
}

static int download_to_file(struct rpc_client *client, const char *digest, const char *path,
                            struct error *err) {
    char target[PATH_MAX];
    AUTO(staged_file) struct staged_file file = {0};
    int r = stage_beside(path, target, &file);
    if (r < 0)
        return error_wrap(err, r, "write to %s", path);
    r = download_and_verify(client, digest, path, file.fd, err);
    if (r < 0)
        return r;
    r = staged_file_commit(&file, target);
    return r < 0 ? error_wrap(err, r, "write to %s", path) : 0;
}

int gpu_download_blob(struct rpc_client *client, const char *digest, const char *path,
                      struct error *err) {
    struct stat status;
    if (path && strcmp(path, "-") != 0 && (stat(path, &status) < 0 || S_ISREG(status.st_mode)))
        return download_to_file(client, digest, path, err);
    return download_and_verify(client, digest, path, -1, err);
}
