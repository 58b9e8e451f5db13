/* What stat says about a file, and when that can stand for the file's content.
 *
 * An equal stamp proves equal content only if all of these held when the content was read:
 *
 * 1. The stamp had settled, by the clock-tick rule below.
 * 2. The file system is one that is known to stamp every change.
 * 3. The file was armed. A write through a shared mapping stamps a file only if it faults, and it
 *    does not fault on a page that the writer has dirtied before. So either nobody has the file
 *    open for writing, which a lease shows, or its dirty pages are written back, which protects
 *    them again. On tmpfs even the first write need not fault, so no file there can be armed.
 * 4. No other file can come to have that stamp. The kernel's own ctimes, with their nanoseconds,
 *    are as good as unique. Those in an image are whatever its maker chose, and the next image may
 *    be mounted under the same device number. They prove something only while the mounts stay, or
 *    on the root disk until the next boot. */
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

/* Rules 2 and 3, for an open regular file with that stamp; call it before reading. Returns whether
 * every later change will alter the stamp. Under an overlay, arming a file that was written within
 * the last minute waits for the disk, and without `may_flush` that is not done. */
bool stamp_arm(int fd, const struct stamp *stamp, int64_t now_ns, bool may_flush);

/* Returns 0 if nobody has the file open for writing, -EAGAIN if somebody has, or another error, as
 * for another user's file. */
int file_try_lease(int fd);

/* A file server may refuse a lease although nobody has the file open. */
bool file_has_true_leases(int fd);

/* For a file that cannot be armed: whether some process is seen to have it open for writing. */
bool stamp_has_writer(int fd);

/* The same for any file. */
bool stamp_is_open_for_writing(int fd);

/* For how long an equal stamp proves that nothing has changed. */
enum stamp_proof {
    PROOF_NONE,
    PROOF_WHILE_MOUNTED,
    PROOF_LASTING,
};

/* A machine may boot from a new image and keep its KILN_DIR, or have that restored. So a stamp that
 * could be an image's is stored with the boot's id mixed into its device, and the id is mixed in
 * again when it is loaded. Within one boot that gives the stamp back, and after another it gives
 * one that no file has. Returns the device to store, or to use. */
uint64_t stamp_toggle_boot(const struct stamp *stamp);

/* Files and their clock: the seam at which tests make timestamps coarse. */
struct disk {
    /* lstat. Returns a negative errno on failure. */
    int (*look)(const char *path, struct stamp *ret);
    /* The clock that stamps files. */
    int64_t (*now_ns)(void);
    void (*sleep_ns)(int64_t ns);
    /* stamp_arm. */
    bool (*arm)(int fd, const struct stamp *stamp, int64_t now_ns, bool may_flush);
    /* Rule 4, for a file that has been armed. */
    enum stamp_proof (*proof_of_file)(int fd, const struct stamp *stamp);
    /* Rules 2 and 4, for the names in a directory. */
    enum stamp_proof (*proof_of_directory)(const char *path, const struct stamp *stamp);
};

extern const struct disk real_disk;
