#include "services/cache/cold.h"

#include <fcntl.h>
#include <zstd.h>

#include "libs/base/cleanup.h"
#include "libs/base/error.h"
#include "libs/base/text.h"
#include "services/cache/common/layout.h"
#include "services/cache/store_files.h"

enum {
    PIECE_BYTES = 64 * 1024,
    /* Less saves no block. */
    MIN_SAVED_BYTES = 4096,
    /* What has not shrunk by then is compressed already. */
    TRIAL_BYTES = 4 << 20,
};

static void compressor_cleanup(ZSTD_CCtx **held) {
    ZSTD_freeCCtx(*held);
}

static void decompressor_cleanup(ZSTD_DCtx **held) {
    ZSTD_freeDCtx(*held);
}

static bool pays(uint64_t plain_bytes, uint64_t packed_bytes) {
    return packed_bytes + MIN_SAVED_BYTES <= plain_bytes && packed_bytes <= plain_bytes / 8 * 7;
}

/* Returns whether it paid. */
static int compress(int from, int to, const atomic_bool *stop) {
    AUTO(compressor) ZSTD_CCtx *compressor = ZSTD_createCCtx();
    if (!compressor)
        return -ENOMEM;
    ZSTD_CCtx_setParameter(compressor, ZSTD_c_checksumFlag, 1);
    char plain[PIECE_BYTES];
    char packed[PIECE_BYTES];
    uint64_t plain_bytes = 0;
    uint64_t packed_bytes = 0;
    for (ssize_t count = 1; count > 0; plain_bytes += (uint64_t)count) {
        if (*stop || (plain_bytes >= TRIAL_BYTES && !pays(plain_bytes, packed_bytes)))
            return 0;
        if ((count = fd_read_full(from, plain, sizeof(plain))) < 0)
            return (int)count;
        ZSTD_inBuffer in = {plain, (size_t)count, 0};
        for (size_t left = 1; count ? in.pos < in.size : left > 0;) {
            ZSTD_outBuffer out = {packed, sizeof(packed), 0};
            left =
                ZSTD_compressStream2(compressor, &out, &in, count ? ZSTD_e_continue : ZSTD_e_end);
            int r = ZSTD_isError(left) ? -EIO : fd_write_all(to, (struct span){packed, out.pos});
            if (r < 0)
                return r;
            packed_bytes += out.pos;
        }
    }
    return pays(plain_bytes, packed_bytes);
}

int cold_freeze(int dir_fd, const char *path, const atomic_bool *stop) {
    AUTO(fd) int fd = store_files_open(dir_fd, path);
    struct stat before;
    if (fd < 0 || fstat(fd, &before) < 0)
        return fd < 0 ? fd : negative_errno();
    /* A file on loan takes up its room whatever happens here. */
    if (before.st_nlink > 1 || !pays((uint64_t)before.st_size, 0))
        return 0;
    AUTO(staged_file) struct staged_file file = {0};
    int r = store_files_stage(dir_fd, &file);
    if (r < 0 || (r = compress(fd, file.fd, stop)) <= 0)
        return r;
    struct stat after;
    if (fstatat(dir_fd, path, &after, 0) < 0 || !file_is_same(&before, &after) ||
        store_files_last_use_ns(&after) != store_files_last_use_ns(&before))
        return 0;
    futimens(file.fd, (struct timespec[]){before.st_atim, before.st_mtim});
    char cold_path[PATH_MAX];
    path_format(cold_path, "%s" COLD_SUFFIX, path);
    if ((r = store_files_commit(&file, cold_path)) < 0)
        return r;
    unlinkat(dir_fd, path, 0);
    return 1;
}

int cold_scan(int fd, fd_consumer *consume, void *context) {
    AUTO(decompressor) ZSTD_DCtx *decompressor = ZSTD_createDCtx();
    if (!decompressor)
        return -ENOMEM;
    char packed[PIECE_BYTES];
    char plain[PIECE_BYTES];
    size_t wanted = 1;
    for (ssize_t count; (count = fd_read_full(fd, packed, sizeof(packed))) > 0;) {
        /* zstd keeps a frame's last byte until it has given all that the frame holds. */
        for (ZSTD_inBuffer in = {packed, (size_t)count, 0}; in.pos < in.size;) {
            ZSTD_outBuffer out = {plain, sizeof(plain), 0};
            wanted = ZSTD_decompressStream(decompressor, &out, &in);
            if (ZSTD_isError(wanted))
                return -EBADMSG;
            consume(context, (struct span){plain, out.pos});
        }
    }
    return wanted == 0 ? 0 : -EBADMSG;
}

static int thaw(int dir_fd, const char *path) {
    char cold_path[PATH_MAX];
    path_format(cold_path, "%s" COLD_SUFFIX, path);
    AUTO(fd) int fd = store_files_open(dir_fd, cold_path);
    AUTO(staged_file) struct staged_file file = {0};
    int r = fd < 0 ? fd : store_files_stage(dir_fd, &file);
    if (r < 0)
        return r;
    struct fd_writer writer = {.fd = file.fd};
    r = cold_scan(fd, fd_writer_add, &writer) ?: writer.result ?: store_files_commit(&file, path);
    if (r == 0 || r == -EBADMSG)
        unlinkat(dir_fd, cold_path, 0);
    return r;
}

int cold_open(int dir_fd, const char *path) {
    int fd = store_files_open(dir_fd, path);
    /* Where there is no cold file, another thread may just have thawed it. */
    int r = fd == -ENOENT ? thaw(dir_fd, path) : fd;
    return fd == -ENOENT && (r == 0 || r == -ENOENT) ? store_files_open(dir_fd, path) : r;
}
