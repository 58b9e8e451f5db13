#include "services/cache/launcher/tree_times.h"

#include <fcntl.h>

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "libs/base/error.h"
#include "libs/base/file.h"
#include "services/cache/tools/time_logs.h"

enum {
    MAX_TICK_MS = 20,
};

/* By the clock that stamps the files there, which for a file server is not this machine's. */
static int64_t read_file_clock(const struct place *place) {
    struct stat status;
    if (utimensat(place->dir_fd, place->name, NULL, AT_SYMLINK_NOFOLLOW) < 0 ||
        fstatat(place->dir_fd, place->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return clock_read_ns(CLOCK_REALTIME);
    return timespec_to_ns(status.st_mtim);
}

static int set_mtime(const struct place *place, int64_t mtime_ns) {
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, timespec_from_ns(mtime_ns)};
    if (times[1].tv_nsec < 0) {
        times[1].tv_sec--;
        times[1].tv_nsec += NS_PER_SECOND;
    }
    return utimensat(place->dir_fd, place->name, times, AT_SYMLINK_NOFOLLOW);
}

struct new_times {
    const struct tree *tree;
    int64_t now_ns;
    VECTOR(int64_t) old_ns; /* by rank, from 1 */
};

static int64_t map_time(const void *context, int64_t time_ns) {
    const struct new_times *times = context;
    if (time_ns < times->tree->start_ns)
        return time_ns;
    return times->now_ns +
           (int64_t)COUNT_LEADING(i, times->old_ns.count, times->old_ns.items[i] <= time_ns);
}

/* If this fails, the build tool only does some work again. */
static void update_time_log(const struct place *place, const struct tree *tree, int64_t now_ns) {
    struct new_times times = {.tree = tree, .now_ns = now_ns};
    VECTOR_EACH (change, &tree->changes) {
        if (change->rank && vector_extend(&times.old_ns, change->rank) == 0)
            times.old_ns.items[change->rank - 1] = change->mtime_ns;
    }
    AUTO(fd) int fd = openat(place->dir_fd, place->name, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    AUTO(buffer) struct buffer bytes = {0};
    if (fd >= 0 && fd_read_all(fd, SIZE_MAX, &bytes) >= 0 && lseek(fd, 0, SEEK_SET) == 0) {
        time_log_rewrite((char *)bytes.data, bytes.size, map_time, &times);
        fd_write_all(fd, buffer_span(&bytes));
    }
    vector_cleanup(&times.old_ns);
}

/* A file that the build writes next must not be the older. */
static void wait_for_file_clock(int64_t time_ns) {
    for (int i = 0; i < MAX_TICK_MS * 4 && clock_read_ns(CLOCK_REALTIME_COARSE) <= time_ns; i++)
        clock_sleep_ns(NS_PER_MS / 4);
}

/* Backwards, since a directory's mode may bar the way to what is in it. */
int tree_set_modes_and_times(struct placing *placing) {
    int64_t now_ns = 0;
    uint32_t last_rank = 0;
    for (size_t i = placing->tree->changes.count; i-- > 0;) {
        const struct change *change = &placing->tree->changes.items[i];
        struct place place;
        if (is_removal(change) || change->kind == CHANGE_HARD_LINK)
            continue;
        if (find_place(placing, i, &place) < 0)
            return -ENOENT;
        if (change->rank && !now_ns)
            now_ns = read_file_clock(&place);
        if (change->rank && change->kind == CHANGE_FILE && time_log_is_named(change->path))
            update_time_log(&place, placing->tree, now_ns);
        last_rank = change->rank > last_rank ? change->rank : last_rank;
        bool is_set =
            set_mtime(&place, change->rank ? now_ns + change->rank : change->mtime_ns) == 0 &&
            (change->kind != CHANGE_DIRECTORY ||
             fchmodat(place.dir_fd, place.name, change->mode, 0) == 0);
        /* Only its owner can, and the step had no need to. */
        bool may_be_foreign = placing->is_undo || change->kind == CHANGE_DIRECTORY_TIME;
        if (!is_set && !(may_be_foreign && errno == EPERM))
            return negative_errno();
    }
    wait_for_file_clock(now_ns + last_rank);
    return 0;
}
