#include "services/cache/daemon/validate/input_watch.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/inotify.h>
#include <sys/statfs.h>

#include "libs/base/error.h"
#include "libs/base/file.h"
#include "libs/base/lock.h"

enum {
    /* A user has 8,192 watches at least, and the outputs take up to half of them. */
    MIN_WATCHES = 4000,
    MAX_WATCHES = 65536,
};

struct input_watch {
    pthread_mutex_t mutex;
    const struct disk *disk;
    int fd; /* made at the first need */
    int limit;
    int newest;      /* inotify numbers its watches from 1 */
    int64_t lost_ns; /* when events were last lost */
    int64_t closed_ns[MAX_WATCHES + 1];
};

/* A quarter of the user's, so that editors and other daemons keep theirs. */
static int find_limit(void) {
    char text[16] = "";
    AUTO(fd) int fd = open("/proc/sys/fs/inotify/max_user_watches", O_RDONLY | O_CLOEXEC);
    long share = fd_read_full(fd, text, sizeof(text) - 1) > 0 ? strtol(text, NULL, 10) / 4 : 0;
    if (share < MIN_WATCHES)
        return MIN_WATCHES;
    return share > MAX_WATCHES ? MAX_WATCHES : (int)share;
}

int input_watch_new(const struct disk *disk, struct input_watch **ret) {
    struct input_watch *watch = calloc(1, sizeof(*watch));
    if (!watch)
        return -ENOMEM;
    pthread_mutex_init(&watch->mutex, NULL);
    watch->disk = disk;
    watch->fd = -1;
    watch->limit = find_limit();
    /* What happened before this daemon's start is not known. */
    watch->lost_ns = disk->now_ns();
    *ret = watch;
    return 0;
}

void input_watch_free(struct input_watch *watch) {
    if (watch)
        fd_cleanup(&watch->fd);
    free(watch);
}

static void take_events(struct input_watch *watch) {
    /* The events of a file's own watch have no name. */
    struct inotify_event event;
    while (watch->fd >= 0 && read(watch->fd, &event, sizeof(event)) > 0) {
        if (event.mask & IN_Q_OVERFLOW)
            watch->lost_ns = watch->disk->now_ns();
        else if (event.wd <= MAX_WATCHES)
            watch->closed_ns[event.wd] = watch->disk->now_ns();
    }
}

void input_watch_take_events(struct input_watch *watch) {
    HOLD(&watch->mutex);
    take_events(watch);
}

static bool is_in_memory(const char *path) {
    struct statfs status;
    return statfs(path, &status) == 0 &&
           (status.f_type == TMPFS_MAGIC || status.f_type == RAMFS_MAGIC);
}

/* Returns the watch's number. Once the numbers run out, all watches end, which costs the runs under
 * way their entries. */
static int add_watch(struct input_watch *watch, const char *path) {
    if (watch->newest >= watch->limit) {
        fd_cleanup(&watch->fd);
        watch->newest = 0;
        watch->lost_ns = watch->disk->now_ns();
    }
    if (watch->fd < 0)
        watch->fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (watch->fd < 0)
        return negative_errno();
    int number = inotify_add_watch(watch->fd, path, IN_CLOSE_WRITE | IN_DONT_FOLLOW);
    if (number < 0)
        return negative_errno();
    if (number > watch->newest)
        watch->newest = number;
    return number > MAX_WATCHES ? -ENOSPC : number;
}

int input_watch_add(struct input_watch *watch, const char *path) {
    if (!is_in_memory(path))
        return 0;
    HOLD(&watch->mutex);
    return add_watch(watch, path);
}

bool input_watch_was_left_alone(struct input_watch *watch, const char *path, int64_t start_ns) {
    if (!is_in_memory(path))
        return true;
    /* A writer that closes the file after this is among the events. */
    AUTO(fd) int fd = file_open_plain(AT_FDCWD, path, 0);
    if (fd < 0 || stamp_has_writer(fd))
        return false;
    HOLD(&watch->mutex);
    int newest = watch->newest;
    int number = add_watch(watch, path);
    take_events(watch);
    return number > 0 && number <= newest && watch->lost_ns <= start_ns &&
           watch->closed_ns[number] <= start_ns;
}
