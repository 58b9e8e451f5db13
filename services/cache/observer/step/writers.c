#include "services/cache/observer/step/writers.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/time.h>

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/action/stamp.h"

enum {
    TICK_US = 10000,
};

static void fail(struct writers *writers, enum reason reason) {
    writers->reason = writers->reason ?: reason;
}

/* --- The times of events. An event has none, and may be read long after it has come. So a timer
 * notes since when the events that are waiting have been there. */

static volatile struct {
    sig_atomic_t is_reading;
    int fd;
    int bytes;
    int64_t time_ns;
} waiting;

static void note_waiting(int signal_number) {
    int saved_errno = errno;
    int bytes;
    if (!waiting.is_reading && ioctl(waiting.fd, FIONREAD, &bytes) == 0 && bytes != waiting.bytes) {
        waiting.bytes = bytes;
        waiting.time_ns = clock_read_ns(CLOCK_REALTIME);
    }
    errno = saved_errno;
}

static void start_timer(int fd) {
    waiting.fd = fd;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = note_waiting, .sa_flags = SA_RESTART},
              NULL);
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGALRM);
    sigprocmask(SIG_UNBLOCK, &signals, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, TICK_US}, {0, TICK_US}}, NULL);
}

/* --- Events. */

static struct watched_file *find_file(const struct writers *writers, int watch) {
    uint32_t index = id_map_find(&writers->indexes, (uint64_t)watch);
    return index == ID_NONE ? NULL : &writers->files.items[index];
}

static void take_event(struct writers *writers, const struct inotify_event *event,
                       int64_t time_ns) {
    if (event->mask & IN_Q_OVERFLOW)
        fail(writers, REASON_CANNOT_WATCH);
    struct watched_file *file = find_file(writers, event->wd);
    if (!(event->mask & IN_CLOSE_WRITE) || !file)
        return;
    if (file->closings_left == 0) {
        file->has_other_writer = true;
        fail(writers, REASON_OUTPUT_CHANGED);
        return;
    }
    file->closings_left--;
    if (time_ns > file->latest_change_ns)
        file->latest_change_ns = time_ns;
}

static void take_events(struct writers *writers) {
    waiting.is_reading = true;
    int timed_bytes = waiting.bytes;
    _Alignas(struct inotify_event) char events[16384];
    for (ssize_t size; (size = read(writers->fd, events, sizeof(events))) > 0;) {
        int64_t now_ns = clock_read_ns(CLOCK_REALTIME);
        for (const char *at = events; at < events + size;) {
            const struct inotify_event *event = (const void *)at;
            take_event(writers, event, timed_bytes > 0 ? waiting.time_ns : now_ns);
            at += sizeof(*event) + event->len;
            timed_bytes -= (int)(sizeof(*event) + event->len);
        }
    }
    waiting.bytes = 0;
    waiting.is_reading = false;
}

/* --- Watches. */

/* Gives the watch that the file has, if it has one. */
static int add_watch(struct writers *writers, const char *path) {
    if (writers->fd < 0) {
        writers->fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
        start_timer(writers->fd);
    }
    int watch = inotify_add_watch(writers->fd, path, IN_CLOSE_WRITE | IN_DONT_FOLLOW);
    /* Another of the step's processes may have removed it by now. */
    if (watch < 0 && errno != ENOENT)
        fail(writers, REASON_CANNOT_WATCH);
    return watch;
}

/* inotify merges an event with an equal one before it. With the directory watched too, each closing
 * makes two different ones. For two closings in one microsecond, see appenders.h. */
static void watch_directory(const struct writers *writers, const char *path) {
    char directory[PATH_MAX];
    path_format(directory, "%s", path);
    path_go_up(directory);
    inotify_add_watch(writers->fd, directory, IN_CLOSE_WRITE | IN_ONLYDIR);
}

static struct watched_file *add_file(struct writers *writers, int watch, const char *path) {
    watch_directory(writers, path);
    if (vector_extend(&writers->files, writers->files.count + 1) < 0 ||
        id_map_set(&writers->indexes, (uint64_t)watch, (uint32_t)writers->files.count - 1) < 0)
        return NULL;
    return find_file(writers, watch);
}

void writers_watch(struct writers *writers, const char *path, unsigned opening_count) {
    int watch = add_watch(writers, path);
    if (watch < 0)
        return;
    struct watched_file *file = find_file(writers, watch) ?: add_file(writers, watch, path);
    if (!file) {
        fail(writers, REASON_CANNOT_WATCH);
        return;
    }
    file->closings_left += opening_count;
    file->latest_change_ns = clock_read_ns(CLOCK_REALTIME);
    take_events(writers);
}

void writers_forget(struct writers *writers, const char *path) {
    int watch = writers->fd < 0 ? -1 : add_watch(writers, path);
    if (watch >= 0)
        inotify_rm_watch(writers->fd, watch);
}

bool writers_is_shared(struct writers *writers, const char *path) {
    take_events(writers);
    const struct watched_file *file =
        writers->reason ? find_file(writers, add_watch(writers, path)) : NULL;
    return file && file->has_other_writer;
}

/* A file server has a clock of its own. */
static bool has_changed_since(int fd, const struct watched_file *file) {
    struct stat status;
    return fstat(fd, &status) < 0 ||
           (timespec_to_ns(status.st_mtim) > file->latest_change_ns &&
            timespec_to_ns(status.st_ctim) > file->latest_change_ns && file_has_true_leases(fd));
}

void writers_check(struct writers *writers, const char *path) {
    AUTO(fd) int fd = file_open_plain(AT_FDCWD, path, 0);
    const struct watched_file *file = find_file(writers, add_watch(writers, path));
    bool is_closed = fd >= 0 && !stamp_is_open_for_writing(fd);
    take_events(writers);
    if (!is_closed || !file || has_changed_since(fd, file))
        fail(writers, REASON_OUTPUT_CHANGED);
}
