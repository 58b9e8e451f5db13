#include "services/cache/daemon/store/cold.h"

#include <fcntl.h>

#include "libs/base/cleanup.h"
#include "libs/base/compression.h"
#include "libs/base/error.h"
#include "libs/base/text.h"
#include "services/cache/action/layout.h"
#include "services/cache/daemon/store/store_files.h"

enum {
    LEVEL = 3,
    PIECE_BYTES = 64 * 1024,
    /* Less saves no block. */
    MIN_SAVED_BYTES = 4096,
    /* What has not shrunk by then is compressed already. */
    TRIAL_BYTES = 4 << 20,
};

static bool saves_enough(uint64_t plain_bytes, uint64_t packed_bytes) {
    return packed_bytes + MIN_SAVED_BYTES <= plain_bytes && packed_bytes <= plain_bytes / 8 * 7;
}

struct packed_file {
    int fd;
    uint64_t bytes;
};

static int write_packed(void *context, struct span piece) {
    struct packed_file *file = context;
    file->bytes += piece.size;
    return fd_write_all(file->fd, piece);
}

/* Returns whether it saved enough. */
static int compress(int from, int to, const atomic_bool *stop) {
    struct packed_file packed = {.fd = to};
    AUTO(compressor)
    struct compressor compressor = {write_packed, &packed, LEVEL, .has_checksum = true};
    char plain[PIECE_BYTES];
    uint64_t plain_bytes = 0;
    for (ssize_t count = 1; count > 0; plain_bytes += (uint64_t)count) {
        if (*stop || (plain_bytes >= TRIAL_BYTES && !saves_enough(plain_bytes, packed.bytes)))
            return 0;
        count = fd_read_full(from, plain, sizeof(plain));
        int r = count < 0
                    ? (int)count
                    : compressor_add(&compressor, (struct span){plain, (size_t)count}, !count);
        if (r < 0)
            return r;
    }
    return saves_enough(plain_bytes, packed.bytes);
}

int cold_compress(int dir_fd, const char *path, const atomic_bool *stop) {
    AUTO(fd) int fd = store_files_open(dir_fd, path);
    struct stat before;
    if (fd < 0 || fstat(fd, &before) < 0)
        return fd < 0 ? fd : negative_errno();
    /* A file that is also an output takes up its room whatever happens here. */
    if (before.st_nlink > 1 || !saves_enough((uint64_t)before.st_size, 0))
        return 0;
    AUTO(staged_file) struct staged_file file = {0};
    int r = store_files_stage(dir_fd, &file);
    if (r < 0)
        return r;
    r = compress(fd, file.fd, stop);
    if (r <= 0)
        return r;
    struct stat after;
    if (fstatat(dir_fd, path, &after, 0) < 0 || !file_is_same(&before, &after) ||
        store_files_last_use_ns(&after) != store_files_last_use_ns(&before))
        return 0;
    futimens(file.fd, (struct timespec[]){before.st_atim, before.st_mtim});
    char cold_path[PATH_MAX];
    path_format(cold_path, "%s" COLD_SUFFIX, path);
    r = staged_file_commit_deep(&file, cold_path);
    if (r < 0)
        return r;
    unlinkat(dir_fd, path, 0);
    return 1;
}

struct consumer {
    fd_consumer *consume;
    void *context;
};

static int pass_on(void *context, struct span piece) {
    const struct consumer *consumer = context;
    consumer->consume(consumer->context, piece);
    return 0;
}

int cold_scan(int fd, fd_consumer *consume, void *context) {
    struct consumer consumer = {consume, context};
    AUTO(decompressor) struct decompressor decompressor = {pass_on, &consumer, .is_in_frame = true};
    char packed[PIECE_BYTES];
    for (ssize_t count; (count = fd_read_full(fd, packed, sizeof(packed))) > 0;) {
        int r = decompressor_add(&decompressor, (struct span){packed, (size_t)count});
        if (r < 0)
            return r == -ENOMEM ? r : -EBADMSG;
    }
    return decompressor.is_in_frame ? -EBADMSG : 0;
}

static int decompress(int dir_fd, int cold_fd, const char *path) {
    AUTO(staged_file) struct staged_file file = {0};
    int r = store_files_stage(dir_fd, &file);
    if (r < 0)
        return r;
    struct fd_writer writer = {.fd = file.fd};
    r = cold_scan(cold_fd, fd_writer_add, &writer);
    if (r < 0)
        return r;
    if (writer.result < 0)
        return writer.result;
    return staged_file_commit_deep(&file, path);
}

static int restore_plain_file(int dir_fd, const char *path) {
    char cold_path[PATH_MAX];
    path_format(cold_path, "%s" COLD_SUFFIX, path);
    AUTO(fd) int fd = store_files_open(dir_fd, cold_path);
    if (fd < 0)
        return fd;
    int r = decompress(dir_fd, fd, path);
    if (r == 0 || r == -EBADMSG)
        unlinkat(dir_fd, cold_path, 0);
    return r;
}

int cold_open(int dir_fd, const char *path) {
    int fd = store_files_open(dir_fd, path);
    if (fd != -ENOENT)
        return fd;
    int r = restore_plain_file(dir_fd, path);
    /* Where there is no cold file, another thread may just have restored it. */
    if (r < 0 && r != -ENOENT)
        return r;
    return store_files_open(dir_fd, path);
}
