#include "services/cache/daemon/store/verify.h"

#include "libs/base/cleanup.h"
#include "libs/base/error.h"
#include "libs/base/sha256.h"
#include "libs/base/text.h"
#include "services/cache/action/layout.h"
#include "services/cache/daemon/store/checksummed_file.h"
#include "services/cache/daemon/store/cold.h"
#include "services/cache/daemon/store/store_files.h"

struct verifier {
    int dir_fd;
    struct verify_report *report;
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

static int verify_file(void *context, const struct stored_file *file) {
    const struct verifier *verifier = context;
    AUTO(fd) int fd = store_files_open(verifier->dir_fd, file->path);
    if (fd == -ENOENT)
        return 0;
    usage_add(&verifier->report->checked, file);
    if (fd >= 0 && is_intact(fd, file->path))
        return 0;
    usage_add(&verifier->report->damaged, file);
    return unlinkat(verifier->dir_fd, file->path, 0) < 0 && errno != ENOENT ? negative_errno() : 0;
}

int verify_store(int dir_fd, struct verify_report *ret) {
    static const char *const areas[] = {COMMANDS_DIR, IMPORTED_DIR, ARTIFACTS_DIR, SPARES_DIR,
                                        SIBLINGS_DIR, HISTORY_DIR,  RETIRED_DIR};
    *ret = (struct verify_report){0};
    for (size_t i = 0; i < ARRAY_SIZE(areas); i++) {
        int r = store_files_visit(dir_fd, areas[i], verify_file, &(struct verifier){dir_fd, ret});
        if (r < 0)
            return r;
    }
    return 0;
}
