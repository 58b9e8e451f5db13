#include "services/cache/launcher/tree_delivery.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "libs/base/error.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/action/stamp.h"
#include "services/cache/observer/step_link.h"
#include "services/cache/tools/time_logs.h"

enum {
    MAX_TICK_MS = 20,
};

enum progress {
    UNTOUCHED,
    CREATED,   /* in its place, which was free */
    STAGED,    /* the temporary name has the new file */
    DISPLACED, /* it has the old one */
    REPLACED,  /* the old one is gone */
};

struct placing {
    const struct tree *tree;
    int content_fd;
    bool is_undo;
    uint8_t *progress;        /* of each change */
    char directory[PATH_MAX]; /* the latest to be opened */
    int directory_fd;
};

static void placing_cleanup(struct placing *placing) {
    free(placing->progress);
    fd_cleanup(&placing->directory_fd);
}

/* A change, with its directory open. */
struct place {
    const struct change *change;
    uint8_t *progress;
    int dir_fd;
    const char *name;
    char temporary[48];
};

static int open_directory(char *path) {
    AUTO(fd) int fd = open("/", O_PATH | O_CLOEXEC);
    for (char *rest = path + 1, *name; fd >= 0 && (name = strsep(&rest, "/")) && *name;) {
        AUTO(fd) int parent_fd = MOVE_FD(fd);
        fd = openat(parent_fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    }
    return fd < 0 ? negative_errno() : MOVE_FD(fd);
}

static void name_temporary(size_t index, char *ret, size_t size) {
    snprintf(ret, size, ".kiln-%d-%zu", getpid(), index);
}

static int find_place(struct placing *placing, size_t index, struct place *ret) {
    const struct change *change = &placing->tree->changes.items[index];
    char directory[PATH_MAX];
    path_format(directory, "%s", change->path);
    path_go_up(directory);
    if (placing->directory_fd < 0 || strcmp(directory, placing->directory) != 0) {
        path_format(placing->directory, "%s", directory);
        fd_cleanup(&placing->directory_fd);
        placing->directory_fd = open_directory(directory);
    }
    *ret = (struct place){change, &placing->progress[index], placing->directory_fd,
                          .name = path_basename(change->path)};
    name_temporary(index, ret->temporary, sizeof(ret->temporary));
    return ret->dir_fd < 0 ? ret->dir_fd : 0;
}

typedef int place_visitor(struct placing *placing, const struct place *place);

/* Stops at the first failure. */
static int visit_places(struct placing *placing, place_visitor *visit, bool is_backwards) {
    size_t count = placing->tree->changes.count;
    for (size_t i = 0; i < count; i++) {
        struct place place;
        int r = find_place(placing, is_backwards ? count - 1 - i : i, &place);
        if (r < 0)
            return r;
        r = visit(placing, &place);
        if (r < 0)
            return r;
    }
    return 0;
}

static bool is_removal(const struct change *change) {
    return change->kind == CHANGE_REMOVAL || change->kind == CHANGE_DIRECTORY_REMOVAL;
}

/* --- Step 1. */

/* The step might have written into a file that has other names, or attributes that would stay. */
static bool can_take_place_of(const struct placing *placing, const struct change *change,
                              const struct stat *existing) {
    bool wants_directory =
        change->kind == CHANGE_DIRECTORY || change->kind == CHANGE_DIRECTORY_REMOVAL;
    if (S_ISDIR(existing->st_mode) != wants_directory)
        return false;
    if (placing->is_undo || is_removal(change))
        return true;
    if (change->old == OLD_ABSENT)
        return false;
    return (wants_directory || existing->st_nlink == 1) &&
           tree_can_reproduce(change->path, existing);
}

/* A write past `ulimit -f` would end the process. */
static int write_file(const struct placing *placing, const struct change *change, int fd) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && change->size > limit.rlim_cur)
        return -EFBIG;
    int r = tree_copy_content(placing->content_fd, change->offset, change->size, fd);
    if (r < 0)
        return r;
    return fchmod(fd, change->mode) < 0 && change->old != OLD_SAME_FILE ? negative_errno() : 0;
}

/* So that it keeps its owner, its other names, and those who have it open. */
static int write_into(const struct placing *placing, const struct place *place) {
    *place->progress = REPLACED;
    if (faccessat(place->dir_fd, place->name, W_OK, 0) < 0 &&
        fchmodat(place->dir_fd, place->name, 0600, 0) < 0)
        return negative_errno();
    AUTO(fd) int fd = openat(place->dir_fd, place->name, O_WRONLY | O_TRUNC | O_CLOEXEC);
    return fd < 0 ? negative_errno() : write_file(placing, place->change, fd);
}

/* A directory's parent may hand that bit down, and with it the group of all that is made there. */
static int make_directory(const struct place *place) {
    if (mkdirat(place->dir_fd, place->name, 0700) < 0)
        return -1;
    *place->progress = CREATED;
    return place->change->mode & S_ISGID ? 0 : fchmodat(place->dir_fd, place->name, 0700, 0);
}

static int link_to_original(const struct placing *placing, const struct place *place,
                            const char *name) {
    uint32_t index = place->change->original;
    const char *path = placing->tree->changes.items[index].path;
    char temporary[sizeof(place->temporary)];
    char source[PATH_MAX];
    name_temporary(index, temporary, sizeof(temporary));
    const char *source_name = placing->progress[index] == STAGED ? temporary : path_basename(path);
    int r = path_format(source, "%.*s%s", (int)(path_basename(path) - path), path, source_name);
    return r < 0 ? -1 : linkat(AT_FDCWD, source, place->dir_fd, name, 0);
}

static int create(const struct placing *placing, const struct place *place, bool is_taken) {
    const struct change *change = place->change;
    const char *name = is_taken ? place->temporary : place->name;
    AUTO(fd) int fd = -1;
    int r;
    if (change->kind == CHANGE_DIRECTORY)
        r = make_directory(place);
    else if (change->kind == CHANGE_SYMLINK)
        r = symlinkat(change->target, place->dir_fd, name);
    else if (change->kind == CHANGE_HARD_LINK)
        r = link_to_original(placing, place, name);
    else
        r = fd = openat(place->dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (r < 0)
        return negative_errno();
    *place->progress = is_taken ? STAGED : CREATED;
    if (fd < 0)
        return 0;
    r = write_file(placing, change, fd);
    if (r < 0)
        return r;
    return close(MOVE_FD(fd)) < 0 ? negative_errno() : 0;
}

/* Nobody is to append to it before it is whole. */
static int create_at_once(const struct placing *placing, const struct place *place) {
    int r = create(placing, place, true);
    if (r < 0)
        return r;
    if (linkat(place->dir_fd, place->temporary, place->dir_fd, place->name, 0) < 0)
        return negative_errno();
    *place->progress = CREATED;
    return unlinkat(place->dir_fd, place->temporary, 0);
}

static int stage(struct placing *placing, const struct place *place) {
    const struct change *change = place->change;
    if (change->kind == CHANGE_DIRECTORY_TIME)
        return 0;
    struct stat existing;
    bool is_taken = fstatat(place->dir_fd, place->name, &existing, AT_SYMLINK_NOFOLLOW) == 0;
    if (is_taken ? !can_take_place_of(placing, change, &existing) : is_removal(change))
        return -EEXIST;
    if (is_removal(change) && faccessat(place->dir_fd, ".", W_OK, 0) < 0)
        return negative_errno();
    step_link_will_change(change->path);
    if (placing->is_undo && is_taken && S_ISDIR(existing.st_mode) &&
        (~existing.st_mode & S_IRWXU) &&
        fchmodat(place->dir_fd, place->name, (existing.st_mode & 07777) | S_IRWXU, 0) < 0)
        return negative_errno();
    if (placing->is_undo && is_taken && change->old == OLD_SAME_FILE)
        return write_into(placing, place);
    if (is_removal(change) || (is_taken && change->kind == CHANGE_DIRECTORY))
        return 0;
    if (change->old == OLD_ABSENT && change->kind == CHANGE_FILE)
        return create_at_once(placing, place);
    if (!is_taken && change->old == OLD_CONTENT)
        return -ESTALE;
    return create(placing, place, is_taken);
}

/* --- Step 2. */

/* Opens the file that the change replaces, if that is as the step had found it. The step may have
 * written into it, so no other process may have it open, as a log or a lock. While the descriptor
 * is open, a lease shows whether one has come since. */
static int hold_old_file(const struct place *place, bool *ret_is_leased) {
    const struct change *change = place->change;
    AUTO(fd) int fd = openat(place->dir_fd, place->name, O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return negative_errno();
    /* That signal is ignored. */
    *ret_is_leased =
        change->kind == CHANGE_FILE && file_has_true_leases(fd) && fcntl(fd, F_SETSIG, SIGURG) == 0;
    if (*ret_is_leased && fcntl(fd, F_SETLEASE, F_WRLCK) < 0) {
        if (errno == EAGAIN)
            return -EBUSY;
        *ret_is_leased = false;
    }
    if (change->old == OLD_CONTENT &&
        !checksum_equal(tree_checksum_content(fd), change->old_content))
        return -ESTALE;
    return MOVE_FD(fd);
}

static int check_old_file(struct placing *placing, const struct place *place) {
    struct stat old;
    bool unused;
    if (placing->is_undo || place->change->kind != CHANGE_FILE ||
        fstatat(place->dir_fd, place->name, &old, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(old.st_mode))
        return 0;
    AUTO(fd) int fd = hold_old_file(place, &unused);
    return fd < 0 ? fd : 0;
}

static int exchange(const struct place *place) {
    return (int)syscall(SYS_renameat2, place->dir_fd, place->temporary, place->dir_fd, place->name,
                        RENAME_EXCHANGE);
}

static int move_aside(const struct place *place) {
    bool removes = place->change->kind == CHANGE_REMOVAL;
    if ((removes ? renameat(place->dir_fd, place->name, place->dir_fd, place->temporary)
                 : exchange(place)) == 0) {
        *place->progress = DISPLACED;
        return 0;
    }
    if (removes || errno != EINVAL ||
        renameat(place->dir_fd, place->temporary, place->dir_fd, place->name) < 0)
        return negative_errno();
    *place->progress = REPLACED;
    return 0;
}

static int displace(struct placing *placing, const struct place *place) {
    const struct change *change = place->change;
    struct stat old;
    if (change->kind != CHANGE_REMOVAL && *place->progress != STAGED)
        return 0;
    if (fstatat(place->dir_fd, place->name, &old, AT_SYMLINK_NOFOLLOW) < 0)
        return negative_errno();
    if (placing->is_undo || !S_ISREG(old.st_mode) ||
        (change->kind != CHANGE_FILE && change->old != OLD_CONTENT))
        return move_aside(place);
    bool is_leased = false;
    AUTO(fd) int fd = hold_old_file(place, &is_leased);
    if (fd < 0)
        return fd;
    struct stat held;
    if (fstat(fd, &held) < 0 || !file_is_same(&old, &held))
        return -ESTALE;
    int r = move_aside(place);
    if (r < 0 || *place->progress == REPLACED)
        return r;
    bool is_undisturbed =
        fstatat(place->dir_fd, place->temporary, &old, AT_SYMLINK_NOFOLLOW) == 0 &&
        file_is_same(&old, &held) && (!is_leased || fcntl(fd, F_GETLEASE) == F_WRLCK);
    if (is_undisturbed)
        return 0;
    /* Whoever waits for the lease is to find the file in its place. */
    if (renameat(place->dir_fd, place->temporary, place->dir_fd, place->name) == 0)
        *place->progress = UNTOUCHED;
    return -ESTALE;
}

static int displace_unedited(struct placing *placing, const struct place *place) {
    return place->change->old == OLD_CONTENT ? check_old_file(placing, place)
                                             : displace(placing, place);
}

static int displace_edited(struct placing *placing, const struct place *place) {
    return place->change->old == OLD_CONTENT ? displace(placing, place) : 0;
}

static int take_back(const struct place *place) {
    enum change_kind kind = place->change->kind;
    switch (*place->progress) {
    case CREATED:
        if (unlinkat(place->dir_fd, place->name, kind == CHANGE_DIRECTORY ? AT_REMOVEDIR : 0) == 0)
            return 0;
        /* Another job has come to use the directory, and would have made it. */
        return errno == ENOTEMPTY ? fchmodat(place->dir_fd, place->name, place->change->mode, 0)
                                  : -1;
    case DISPLACED:
        return renameat(place->dir_fd, place->temporary, place->dir_fd, place->name);
    case STAGED:
        return unlinkat(place->dir_fd, place->temporary, 0);
    default:
        return -1;
    }
}

static bool take_all_back(struct placing *placing) {
    bool is_whole = true;
    for (size_t i = placing->tree->changes.count; i-- > 0;) {
        struct place place;
        if (placing->progress[i] != UNTOUCHED)
            is_whole &= find_place(placing, i, &place) == 0 && take_back(&place) == 0;
    }
    return is_whole;
}

/* --- Steps 3 and 4. */

static int remove_old(struct placing *placing, const struct place *place) {
    if (*place->progress == DISPLACED)
        return unlinkat(place->dir_fd, place->temporary, 0);
    if (place->change->kind != CHANGE_DIRECTORY_REMOVAL ||
        unlinkat(place->dir_fd, place->name, AT_REMOVEDIR) == 0)
        return 0;
    /* Another job has come to use it. */
    return placing->is_undo && errno == ENOTEMPTY ? 0 : -1;
}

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
static int set_modes_and_times(struct placing *placing) {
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

int tree_deliver(const struct tree *tree, int fd, bool is_undo) {
    AUTO(placing)
    struct placing placing = {tree, fd, is_undo, calloc(tree->changes.count + 1, 1),
                              .directory_fd = -1};
    if (!placing.progress)
        return -ENOMEM;
    int r = visit_places(&placing, stage, false);
    /* Others may append to an edited file as soon as it is there, so it is not to be taken back. */
    if (r == 0)
        r = visit_places(&placing, displace_unedited, false);
    if (r == 0)
        r = visit_places(&placing, displace_edited, false);
    if (r < 0)
        return take_all_back(&placing) ? r : -ENOTRECOVERABLE;
    if (visit_places(&placing, remove_old, true) < 0 || set_modes_and_times(&placing) < 0)
        return -ENOTRECOVERABLE;
    return 0;
}
