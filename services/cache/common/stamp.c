#include "services/cache/common/stamp.h"

#include <sys/statfs.h>

#include "libs/base/cleanup.h"
#include "libs/base/error.h"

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

static bool real_keeps_ctime(const char *path) {
    static const uint32_t unreliable[] = {
        0x65735546, /* FUSE, virtiofs */
        0x00004d44, /* FAT */
        0x2011bab0, /* exFAT */
        0x01021997, /* 9p */
        0xff534d42, /* CIFS */
        0xfe534d42, /* SMB2 */
        0x786f4256, /* VirtualBox shared folders */
        0x00006969, /* NFS: stat may lag behind what an open would find */
        0x73717368, /* SquashFS and EROFS: another image can repeat a stamp */
        0xe0f5e1e2,
    };
    struct statfs status;
    if (statfs(path, &status) < 0)
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(unreliable); i++)
        if ((uint32_t)status.f_type == unreliable[i])
            return false;
    return true;
}

const struct disk real_disk = {real_look, real_now_ns, clock_sleep_ns, real_keeps_ctime};
