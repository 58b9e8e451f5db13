#include "services/cache/daemon/validate/output_watch.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/inotify.h>

#include "libs/base/error.h"
#include "libs/base/file.h"
#include "libs/base/lock.h"
#include "libs/base/text.h"

enum {
    /* Each takes up to two watches, of which a user has 8,192 at least. */
    MAX_FILES = 2048,
    SPOILT = INT_MIN / 2, /* for `closings_left` */
};

/* A zero `run_id` is a free place. */
struct watched {
    uint64_t run_id;
    uint64_t age;
    struct stamp stamp;
    /* inotify merges an event with an equal one before it. With its directory watched too, each
     * closing of a file makes two different ones. */
    int file_watch;
    int directory_watch;
    int closings_left; /* negative once there has been one too many */
};

struct output_watch {
    pthread_mutex_t mutex;
    int fd; /* made at the first need, and tried again at each */
    uint64_t latest_age;
    size_t count; /* all from here on are free */
    struct watched files[MAX_FILES];
};

#define FOR_EACH_FILE(file, watch) \
    for (struct watched *file = (watch)->files; file < (watch)->files + (watch)->count; file++)

int output_watch_new(struct output_watch **ret) {
    struct output_watch *watch = calloc(1, sizeof(*watch));
    if (!watch)
        return -ENOMEM;
    pthread_mutex_init(&watch->mutex, NULL);
    watch->fd = -1;
    *ret = watch;
    return 0;
}

void output_watch_free(struct output_watch *watch) {
    if (watch)
        fd_cleanup(&watch->fd);
    free(watch);
}

static void count_event(struct output_watch *watch, const struct inotify_event *event) {
    FOR_EACH_FILE(file, watch) {
        if (event->mask & IN_Q_OVERFLOW)
            file->closings_left = SPOILT;
        else if (event->wd == file->file_watch && (event->mask & IN_CLOSE_WRITE))
            file->closings_left--;
    }
}

static void take_events(struct output_watch *watch) {
    _Alignas(struct inotify_event) char events[16384];
    for (ssize_t size; (size = read(watch->fd, events, sizeof(events))) > 0;) {
        for (const char *at = events; at < events + size;) {
            const struct inotify_event *event = (const void *)at;
            if (event->len == 0)
                count_event(watch, event);
            at += sizeof(*event) + event->len;
        }
    }
}

static void end_watch_if_unused(struct output_watch *watch, int descriptor) {
    FOR_EACH_FILE(file, watch) {
        if (file->file_watch == descriptor || file->directory_watch == descriptor)
            return;
    }
    inotify_rm_watch(watch->fd, descriptor);
}

static void release(struct output_watch *watch, struct watched *file) {
    struct watched old = *file;
    *file = (struct watched){0};
    end_watch_if_unused(watch, old.file_watch);
    end_watch_if_unused(watch, old.directory_watch);
}

/* A free place, made from the oldest if there is none. */
static struct watched *make_room(struct output_watch *watch) {
    struct watched *oldest = watch->files;
    FOR_EACH_FILE(file, watch) {
        oldest = file->age < oldest->age ? file : oldest;
    }
    if (oldest->run_id && watch->count < MAX_FILES)
        oldest = &watch->files[watch->count];
    else if (oldest->run_id)
        release(watch, oldest);
    watch->count += oldest == watch->files + watch->count;
    return oldest;
}

/* Two runs that have a file open together may close it in one microsecond, and then even their
 * pairs of events merge. */
static void spoil_if_shared(struct output_watch *watch, struct watched *own) {
    FOR_EACH_FILE(file, watch) {
        if (file != own && file->file_watch == own->file_watch && file->closings_left > 0)
            file->closings_left = own->closings_left = SPOILT;
    }
}

int output_watch_add(struct output_watch *watch, uint64_t run_id, const char *path,
                     bool is_renamed) {
    HOLD(&watch->mutex);
    if (watch->fd < 0)
        watch->fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (watch->fd < 0)
        return negative_errno();
    take_events(watch);
    struct watched *place = make_room(watch);
    int file_watch = inotify_add_watch(watch->fd, path, IN_CLOSE_WRITE | IN_DONT_FOLLOW);
    if (file_watch < 0)
        return negative_errno();
    FOR_EACH_FILE(file, watch) {
        if (file->run_id == run_id && file->file_watch == file_watch) {
            file->closings_left += !is_renamed;
            spoil_if_shared(watch, file);
            return 0;
        }
    }

    char directory[PATH_MAX];
    path_format(directory, "%s", path);
    path_go_up(directory);
    *place = (struct watched){run_id, ++watch->latest_age, .file_watch = file_watch};
    place->directory_watch = inotify_add_watch(watch->fd, directory, IN_CLOSE_WRITE | IN_ONLYDIR);
    int r = place->directory_watch < 0 ? negative_errno() : real_disk.look(path, &place->stamp);
    if (r < 0) {
        release(watch, place);
        return r;
    }
    AUTO(fd) int fd = is_renamed ? file_open_plain(AT_FDCWD, path, 0) : -1;
    /* Where no lease can be had, it is not known to be closed. */
    place->closings_left = !is_renamed || file_try_lease(fd) < 0;
    spoil_if_shared(watch, place);
    return 0;
}

int output_watch_check(struct output_watch *watch, uint64_t run_id, const char *path,
                       const struct stamp *stamp) {
    /* A writer that closes the file after this is among the events. */
    AUTO(fd) int fd = file_open_plain(AT_FDCWD, path, 0);
    if (fd < 0 || stamp_is_open_for_writing(fd))
        return -ESTALE;
    HOLD(&watch->mutex);
    take_events(watch);
    /* The number of a removed inode is soon used again, so the latest is the one. */
    const struct watched *latest = NULL;
    FOR_EACH_FILE(file, watch) {
        if (file->run_id == run_id && stamp_same_file(&file->stamp, stamp) &&
            (!latest || file->age > latest->age))
            latest = file;
    }
    if (!latest)
        return -ENODATA;
    return latest->closings_left < 0 ? -ESTALE : 0;
}

void output_watch_forget(struct output_watch *watch, uint64_t run_id) {
    HOLD(&watch->mutex);
    FOR_EACH_FILE(file, watch) {
        if (file->run_id == run_id)
            release(watch, file);
    }
    while (watch->count > 0 && !watch->files[watch->count - 1].run_id)
        watch->count--;
}
