#include "services/cache/daemon/store/verify.h"

#include "libs/base/cleanup.h"
#include "libs/base/error.h"
#include "libs/base/sha256.h"
#include "libs/base/text.h"
#include "services/cache/action/layout.h"
#include "services/cache/daemon/store/checksummed_file.h"
#include "services/cache/daemon/store/cold.h"

struct inspection {
    int dir_fd;
    struct verdict *verdict;
};

static int scan(int fd, const char *path, fd_consumer *consume, void *context) {
    if (text_ends_with(path, COLD_SUFFIX))
        return cold_scan(fd, consume, context);
    int64_t size = fd_scan(fd, consume, context);
    return size < 0 ? (int)size : 0;
}

static void add_to_hash(void *hash, struct span piece) {
    sha256_add(hash, piece);
}

static void add_to_buffer(void *buffer, struct span piece) {
    buffer_append(buffer, piece.data, piece.size);
}

static bool is_intact(int fd, const char *path) {
    const char *area = text_after(path, SPARES_DIR) ? SPARES_DIR : ARTIFACTS_DIR;
    if (!text_after(path, area)) {
        AUTO(buffer) struct buffer file = {0};
        return scan(fd, path, add_to_buffer, &file) == 0 &&
               checksummed_file_is_intact(buffer_span(&file));
    }
    struct sha256 hash;
    sha256_start(&hash);
    int r = scan(fd, path, add_to_hash, &hash);
    struct digest digest = sha256_finish(&hash);
    return r == 0 && text_after(path, stored_path_of(area, &digest).text);
}

static int inspect(void *context, const struct stored_file *file) {
    const struct inspection *inspection = context;
    AUTO(fd) int fd = store_files_open(inspection->dir_fd, file->path);
    if (fd == -ENOENT)
        return 0;
    usage_add(&inspection->verdict->checked, file);
    if (fd >= 0 && is_intact(fd, file->path))
        return 0;
    usage_add(&inspection->verdict->damaged, file);
    return unlinkat(inspection->dir_fd, file->path, 0) < 0 && errno != ENOENT ? negative_errno()
                                                                              : 0;
}

int verify_store(int dir_fd, struct verdict *ret) {
    static const char *const areas[] = {COMMANDS_DIR, ARTIFACTS_DIR, SPARES_DIR, SIBLINGS_DIR,
                                        HISTORY_DIR};
    *ret = (struct verdict){0};
    int r = 0;
    for (size_t i = 0; i < ARRAY_SIZE(areas) && r >= 0; i++)
        r = store_files_visit(dir_fd, areas[i], inspect, &(struct inspection){dir_fd, ret});
    return r;
}
