#include "services/cache/action/stamp.h"

#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/stat.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "libs/base/cleanup.h"
#include "libs/base/error.h"

/* FS_IOC_FIEMAP, whose header clashes with the C library's. */
#define FIEMAP_REQUEST _IOWR('f', 11, struct fiemap)
/* By then the kernel has written a file back of its own accord. */
#define WRITEBACK_NS (60 * NS_PER_SECOND)

enum {
    LOOP_MAJOR = 7,
    NBD_MAJOR = 43,
};

bool stamp_same_file(const struct stamp *a, const struct stamp *b) {
    return a->device == b->device && a->inode == b->inode;
}

bool stamp_equal(const struct stamp *a, const struct stamp *b) {
    return stamp_same_file(a, b) && a->size == b->size && a->mtime_ns == b->mtime_ns &&
           a->ctime_ns == b->ctime_ns && a->mode == b->mode;
}

bool stamp_is_of(const struct stamp *stamp, int fd) {
    struct stat status;
    if (fstat(fd, &status) < 0)
        return false;
    struct stamp now = stamp_from_stat(&status);
    return stamp_equal(&now, stamp);
}

/* No call tells how a file system rounds, but a round timestamp betrays it. */
static int64_t step_of(int64_t time_ns) {
    if (time_ns % NS_PER_SECOND == 0)
        return 2 * NS_PER_SECOND;
    int64_t step = 1;
    while (time_ns % (step * 10) == 0)
        step *= 10;
    return step;
}

int64_t stamp_unsettled_ns(const struct stamp *stamp, int64_t now_ns, int64_t margin_ns) {
    /* A ctime far ahead comes from a clock that has been set back: a change now would differ. */
    if (stamp->ctime_ns > now_ns + 10 * NS_PER_SECOND)
        return 0;
    int64_t settled_ns = stamp->ctime_ns + step_of(stamp->ctime_ns) + margin_ns;
    return settled_ns > now_ns ? settled_ns - now_ns : 0;
}

static int real_look(const char *path, struct stamp *ret) {
    struct stat status;
    if (lstat(path, &status) < 0)
        return negative_errno();
    *ret = stamp_from_stat(&status);
    return 0;
}

static int64_t real_now_ns(void) {
    return clock_read_ns(CLOCK_REALTIME_COARSE);
}

/* --- File systems. */

enum file_system {
    /* Among others NFS, where stat may lag behind what an open would find; FUSE, SMB, 9p
     * and FAT. */
    FS_UNKNOWN,
    FS_DISK,
    FS_MEMORY,
    FS_IMAGE,
    FS_OVERLAY, /* statfs does not tell what its layers are */
};

static enum file_system kind_of(const struct statfs *status) {
    switch ((uint32_t)status->f_type) {
    case 0x0000ef53: /* ext2, ext3, ext4 */
    case 0x58465342: /* XFS */
    case 0x9123683e: /* Btrfs */
    case 0xf2f52010: /* F2FS */
    case 0x2fc12fc1: /* ZFS */
    case 0xca451a4e: /* bcachefs */
        return FS_DISK;
    case 0x01021994: /* tmpfs */
    case 0x858458f6: /* ramfs */
        return FS_MEMORY;
    case 0x73717368: /* SquashFS */
    case 0xe0f5e1e2: /* EROFS */
        return FS_IMAGE;
    case 0x794c7630:
        return FS_OVERLAY;
    default:
        return FS_UNKNOWN;
    }
}

static enum file_system file_system_of(int fd) {
    struct statfs status;
    return fstatfs(fd, &status) == 0 ? kind_of(&status) : FS_UNKNOWN;
}

/* --- Arming. */

/* A writer that comes while the lease is held has to wait for its end, and the holder gets a
 * signal. So it ends at once, Ctrl-Z cannot stop this thread in between, and the signal is one that
 * is ignored. */
int file_try_lease(int fd) {
    sigset_t stops;
    sigset_t saved;
    sigemptyset(&stops);
    sigaddset(&stops, SIGTSTP);
    if (fcntl(fd, F_SETSIG, SIGURG) < 0 || sigprocmask(SIG_BLOCK, &stops, &saved) < 0)
        return negative_errno();
    int r = fcntl(fd, F_SETLEASE, F_RDLCK) < 0 ? negative_errno() : 0;
    if (r == 0)
        fcntl(fd, F_SETLEASE, F_UNLCK);
    sigprocmask(SIG_SETMASK, &saved, NULL);
    return r;
}

/* It costs nothing for a file that has no dirty pages. */
static bool write_back(int fd) {
    unsigned flags =
        SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;
    return sync_file_range(fd, 0, 0, flags) == 0;
}

/* Neither a lease nor sync_file_range reaches the file in the layer, to which a mapping belongs.
 * This request does, and it fails unless that layer is on a block device. */
static bool write_back_through_overlay(int fd) {
    struct fiemap request = {.fm_length = 1, .fm_flags = FIEMAP_FLAG_SYNC};
    return ioctl(fd, FIEMAP_REQUEST, &request) == 0;
}

bool stamp_arm(int fd, const struct stamp *stamp, int64_t now_ns, bool may_flush) {
    bool may_be_dirty = stamp->ctime_ns > now_ns - WRITEBACK_NS;
    switch (file_system_of(fd)) {
    case FS_DISK:
        return (may_be_dirty && file_try_lease(fd) == 0) || write_back(fd);
    case FS_OVERLAY:
        return (may_flush || !may_be_dirty) && write_back_through_overlay(fd);
    case FS_IMAGE:
        return true;
    default:
        return false;
    }
}

bool stamp_has_writer(int fd) {
    /* A network file system refuses leases for reasons of its own. */
    enum file_system kind = file_system_of(fd);
    return (kind == FS_MEMORY || kind == FS_OVERLAY) && file_try_lease(fd) == -EAGAIN;
}

bool file_has_true_leases(int fd) {
    return file_system_of(fd) != FS_UNKNOWN;
}

bool stamp_is_open_for_writing(int fd) {
    return file_has_true_leases(fd) && file_try_lease(fd) == -EAGAIN;
}

/* --- For how long a stamp is a proof. */

static bool has_whole_seconds(const struct stamp *stamp) {
    return stamp->ctime_ns % NS_PER_SECOND == 0;
}

static bool is_on_root_disk(const struct stamp *stamp) {
    struct stamp root = {0};
    unsigned driver = major(stamp->device);
    return driver != 0 && driver != LOOP_MAJOR && driver != NBD_MAJOR &&
           real_look("/", &root) == 0 && root.device == stamp->device;
}

/* Tools that make an image of a disk's file system give its files whole seconds. The root disk may
 * have begun as such an image, but it stays until the machine boots again:
 * see stamp_toggle_boot. */
static enum stamp_proof proof_on_disk(const struct statfs *status, const struct stamp *stamp) {
    if (!has_whole_seconds(stamp) || (!(status->f_flags & ST_RDONLY) && is_on_root_disk(stamp)))
        return PROOF_LASTING;
    return PROOF_WHILE_MOUNTED;
}

/* Safe for any thread, since all find the same. */
static uint32_t boot_number(void) {
    static _Atomic uint32_t number;
    char text[9] = {0};
    AUTO(fd) int fd = number ? -1 : open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && read(fd, text, sizeof(text) - 1) > 0)
        number = (uint32_t)strtoul(text, NULL, 16);
    return number;
}

uint64_t stamp_toggle_boot(const struct stamp *stamp) {
    if (!stamp->inode || !has_whole_seconds(stamp))
        return stamp->device;
    return stamp->device ^ (uint64_t)boot_number() << 32;
}

/* The formats for images have none. */
static bool has_birth_time(int fd) {
    struct statx status;
    return syscall(SYS_statx, fd, "", AT_EMPTY_PATH, STATX_BTIME, &status) == 0 &&
           (status.stx_mask & STATX_BTIME);
}

static enum stamp_proof real_proof_of_file(int fd, const struct stamp *stamp) {
    struct statfs status;
    if (fstatfs(fd, &status) < 0)
        return PROOF_NONE;
    if (kind_of(&status) == FS_DISK)
        return proof_on_disk(&status, stamp);
    /* The layers of an ordinary container were unpacked onto a disk, and so stamped by
     * the kernel. */
    if (kind_of(&status) == FS_OVERLAY && !has_whole_seconds(stamp) && has_birth_time(fd))
        return PROOF_LASTING;
    return PROOF_WHILE_MOUNTED;
}

static enum stamp_proof real_proof_of_directory(const char *path, const struct stamp *stamp) {
    struct statfs status;
    if (statfs(path, &status) < 0)
        return PROOF_NONE;
    switch (kind_of(&status)) {
    case FS_DISK:
        return proof_on_disk(&status, stamp);
    case FS_MEMORY:
        return PROOF_LASTING;
    case FS_IMAGE:
    case FS_OVERLAY: /* the stamp is the top layer's, and the names are those of all layers */
        return PROOF_WHILE_MOUNTED;
    default:
        return PROOF_NONE;
    }
}

const struct disk real_disk = {
    real_look, real_now_ns, clock_sleep_ns, stamp_arm, real_proof_of_file, real_proof_of_directory,
};
