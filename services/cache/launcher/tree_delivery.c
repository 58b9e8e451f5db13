#include "services/cache/launcher/tree_delivery.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "libs/base/cleanup.h"
#include "libs/base/error.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/action/stamp.h"
#include "services/cache/launcher/tree_times.h"
#include "services/cache/observer/step_link.h"
#include "services/cache/tools/time_logs.h"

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
static int make_directory(const struct place *place, const char *name) {
    if (mkdirat(place->dir_fd, name, 0700) < 0)
        return -1;
    if ((place->change->mode & S_ISGID) || fchmodat(place->dir_fd, name, 0700, 0) == 0)
        return 0;
    unlinkat(place->dir_fd, name, AT_REMOVEDIR);
    return -1;
}

/* Where a new file is just now. */
static int locate_file(const struct placing *placing, size_t index, char *ret) {
    const char *path = placing->tree->changes.items[index].path;
    if (place_locate(placing, path, ret) != SIZE_MAX)
        return *ret ? 0 : -ENAMETOOLONG;
    char name[sizeof(((struct place *)NULL)->temporary)];
    place_name_temporary(index, name, sizeof(name));
    return path_format(ret, "%.*s%s", (int)(path_basename(path) - path), path, name);
}

static int link_to_original(const struct placing *placing, const struct place *place,
                            const char *name) {
    char source[PATH_MAX];
    if (locate_file(placing, place->change->original, source) < 0)
        return -1;
    return linkat(AT_FDCWD, source, place->dir_fd, name, 0);
}

static int fill(const struct placing *placing, const struct place *place, int file) {
    AUTO(fd) int fd = file;
    int r = write_file(placing, place->change, fd);
    if (r < 0)
        return r;
    if (close(MOVE_FD(fd)) < 0)
        return negative_errno();
    /* A log of times is written once more. */
    char path[PATH_MAX];
    if (step_link_is_open() && !time_log_is_named(place->change->path) &&
        locate_file(placing, (size_t)(place->progress - placing->progress), path) == 0)
        step_link_has_written(path);
    return 0;
}

static int create(struct placing *placing, const struct place *place, bool is_taken) {
    const struct change *change = place->change;
    const char *name = placing->is_directory_hidden ? place->name : place->temporary;
    int r;
    if (change->kind == CHANGE_DIRECTORY)
        r = make_directory(place, name);
    else if (change->kind == CHANGE_SYMLINK)
        r = symlinkat(change->target, place->dir_fd, name);
    else if (change->kind == CHANGE_HARD_LINK)
        r = link_to_original(placing, place, name);
    else
        r = openat(place->dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (r < 0)
        return negative_errno();
    *place->progress = placing->is_directory_hidden ? CREATED : is_taken ? STAGED : HIDDEN;
    if (change->kind == CHANGE_DIRECTORY && *place->progress == HIDDEN)
        return vector_push(&placing->hidden_directories,
                           (size_t)(place->progress - placing->progress));
    return change->kind == CHANGE_FILE ? fill(placing, place, r) : 0;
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

static int check(struct placing *placing, const struct place *place) {
    struct stat unused;
    if (*place->progress != HIDDEN)
        return *place->progress == STAGED ? check_old_file(placing, place) : 0;
    return fstatat(place->dir_fd, place->name, &unused, AT_SYMLINK_NOFOLLOW) == 0 ? -EEXIST : 0;
}

static int reveal(const struct place *place) {
    int fd = place->dir_fd;
    if (syscall(SYS_renameat2, fd, place->temporary, fd, place->name, RENAME_NOREPLACE) < 0 &&
        (errno != EINVAL || renameat(fd, place->temporary, fd, place->name) < 0))
        return negative_errno();
    *place->progress = CREATED;
    return 0;
}

struct turn {
    uint32_t number;
    size_t index;
};

static int compare_turns(const void *first, const void *second) {
    const struct turn *a = first;
    const struct turn *b = second;
    return COMPARE(a->number, b->number) ?: COMPARE(a->index, b->index);
}

/* Another job may be waiting for a file that the step made last, or for a lock to go. */
static int publish(struct placing *placing) {
    size_t count = placing->tree->changes.count;
    AUTO(memory) struct turn *turns = calloc(count + 1, sizeof(*turns));
    if (!turns)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++)
        turns[i] = (struct turn){placing->tree->changes.items[i].turn, i};
    qsort(turns, count, sizeof(*turns), compare_turns);
    for (const struct turn *turn = turns; turn < turns + count; turn++) {
        struct place place;
        if (placing->progress[turn->index] == CREATED)
            continue;
        int r = find_place(placing, turn->index, &place);
        if (r < 0)
            return r;
        r = *place.progress == HIDDEN ? reveal(&place) : displace(placing, &place);
        if (r < 0)
            return r;
    }
    return 0;
}

/* Another job has appended to it. */
static bool has_grown(const struct place *place) {
    struct stat status;
    return place->change->kind == CHANGE_FILE &&
           fstatat(place->dir_fd, place->name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           (uint64_t)status.st_size > place->change->size;
}

static int take_back(const struct place *place) {
    enum change_kind kind = place->change->kind;
    if (*place->progress != STAGED && *place->progress != HIDDEN && has_grown(place))
        return -1;
    switch (*place->progress) {
    case CREATED:
        if (unlinkat(place->dir_fd, place->name, kind == CHANGE_DIRECTORY ? AT_REMOVEDIR : 0) == 0)
            return 0;
        /* Another job has come to use the directory, and would have made it. */
        return errno == ENOTEMPTY ? fchmodat(place->dir_fd, place->name, place->change->mode, 0)
                                  : -1;
    case DISPLACED:
        return renameat(place->dir_fd, place->temporary, place->dir_fd, place->name);
    case HIDDEN:
    case STAGED:
        return unlinkat(place->dir_fd, place->temporary,
                        kind == CHANGE_DIRECTORY ? AT_REMOVEDIR : 0);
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

/* --- Step 3. */

static int remove_old(struct placing *placing, const struct place *place) {
    if (*place->progress == DISPLACED)
        return unlinkat(place->dir_fd, place->temporary, 0);
    if (place->change->kind != CHANGE_DIRECTORY_REMOVAL ||
        unlinkat(place->dir_fd, place->name, AT_REMOVEDIR) == 0)
        return 0;
    /* Another job has come to use it. */
    return placing->is_undo && errno == ENOTEMPTY ? 0 : -1;
}

int tree_deliver(const struct tree *tree, int fd, bool is_undo) {
    AUTO(placing)
    struct placing placing = {tree, fd, is_undo, calloc(tree->changes.count + 1, 1),
                              .directory_fd = -1};
    if (!placing.progress)
        return -ENOMEM;
    int r = visit_places(&placing, stage, false);
    if (r == 0)
        r = visit_places(&placing, check, false);
    if (r == 0)
        r = publish(&placing);
    if (r < 0)
        return take_all_back(&placing) ? r : -ENOTRECOVERABLE;
    if (visit_places(&placing, remove_old, true) < 0 || tree_set_modes_and_times(&placing) < 0)
        return -ENOTRECOVERABLE;
    return 0;
}
