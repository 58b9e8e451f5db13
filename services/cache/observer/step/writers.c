#include "services/cache/observer/step/writers.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/inotify.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/action/stamp.h"

static void fail(struct writers *writers, enum reason reason) {
    writers->reason = writers->reason ?: reason;
}

static void take_event(struct writers *writers, const struct inotify_event *event) {
    if (event->mask & IN_Q_OVERFLOW)
        fail(writers, REASON_CANNOT_WATCH);
    if (!(event->mask & IN_CLOSE_WRITE) || event->len > 0)
        return;
    uint32_t left = id_map_find(&writers->closings_left, (uint64_t)event->wd);
    if (left == 0)
        fail(writers, REASON_OUTPUT_CHANGED);
    else if (left != ID_NONE)
        id_map_set(&writers->closings_left, (uint64_t)event->wd, left - 1);
}

static void take_events(struct writers *writers) {
    _Alignas(struct inotify_event) char events[16384];
    for (ssize_t size; (size = read(writers->fd, events, sizeof(events))) > 0;) {
        for (const char *at = events; at < events + size;) {
            const struct inotify_event *event = (const void *)at;
            take_event(writers, event);
            at += sizeof(*event) + event->len;
        }
    }
}

/* Gives the watch that the file has, if it has one. */
static int add_watch(struct writers *writers, const char *path) {
    if (writers->fd < 0)
        writers->fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    int watch = inotify_add_watch(writers->fd, path, IN_CLOSE_WRITE | IN_DONT_FOLLOW);
    /* Another of the step's processes may have removed it by now. */
    if (watch < 0 && errno != ENOENT)
        fail(writers, REASON_CANNOT_WATCH);
    return watch;
}

/* inotify merges an event with an equal one before it. With the directory watched too, each closing
 * makes two different ones. */
static void watch_directory(const struct writers *writers, const char *path) {
    char directory[PATH_MAX];
    path_format(directory, "%s", path);
    path_go_up(directory);
    inotify_add_watch(writers->fd, directory, IN_CLOSE_WRITE | IN_ONLYDIR);
}

void writers_watch(struct writers *writers, const char *path, unsigned opening_count) {
    int watch = add_watch(writers, path);
    if (watch < 0)
        return;
    uint32_t left = id_map_find(&writers->closings_left, (uint64_t)watch);
    if (left == ID_NONE)
        watch_directory(writers, path);
    left = (left == ID_NONE ? 0 : left) + opening_count;
    if (id_map_set(&writers->closings_left, (uint64_t)watch, left) < 0)
        fail(writers, REASON_CANNOT_WATCH);
    take_events(writers);
}

void writers_forget(struct writers *writers, const char *path) {
    int watch = writers->fd < 0 ? -1 : add_watch(writers, path);
    if (watch >= 0)
        inotify_rm_watch(writers->fd, watch);
}

bool writers_has_seen_others(struct writers *writers) {
    take_events(writers);
    return writers->reason == REASON_OUTPUT_CHANGED;
}

void writers_check(struct writers *writers, const char *path) {
    AUTO(fd) int fd = file_open_plain(AT_FDCWD, path, 0);
    int watch = add_watch(writers, path);
    if (fd < 0 || stamp_is_open_for_writing(fd) ||
        id_map_find(&writers->closings_left, (uint64_t)watch) == ID_NONE)
        fail(writers, REASON_OUTPUT_CHANGED);
    take_events(writers);
}
