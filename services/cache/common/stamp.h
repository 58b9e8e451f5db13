/* What stat says about a file, and when that can stand for the file's content. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "libs/base/clock.h"

struct stamp {
    uint64_t device;
    uint64_t inode;
    uint64_t size;
    int64_t mtime_ns;
    int64_t ctime_ns;
    uint32_t mode;
};

static inline struct stamp stamp_from_stat(const struct stat *status) {
    struct stamp stamp = {
        .device = status->st_dev,
        .inode = status->st_ino,
        .size = (uint64_t)status->st_size,
        .mtime_ns = timespec_to_ns(status->st_mtim),
        .ctime_ns = timespec_to_ns(status->st_ctim),
        .mode = status->st_mode,
    };
    return stamp;
}

bool stamp_equal(const struct stamp *a, const struct stamp *b);
/* Whether the open file has that stamp. */
bool stamp_is_of(const struct stamp *stamp, int fd);
bool stamp_same_file(const struct stamp *a, const struct stamp *b);

/* The clock-tick rule. Timestamps advance in steps, so a second change within the step of the first
 * leaves the stamp as it was. Returns how long from `now_ns` it is until every further change is
 * sure to alter the stamp: 0 if it has settled already. `margin_ns` adds to that. */
int64_t stamp_unsettled_ns(const struct stamp *stamp, int64_t now_ns, int64_t margin_ns);

/* Files and their clock: the seam at which tests make timestamps coarse. */
struct disk {
    /* lstat. Returns a negative errno on failure. */
    int (*look)(const char *path, struct stamp *ret);
    /* The clock that stamps files. */
    int64_t (*now_ns)(void);
    void (*sleep_ns)(int64_t ns);
    /* False on file systems where a file can change and keep its ctime. */
    bool (*keeps_ctime)(const char *path);
};

extern const struct disk real_disk;
