#include "services/cache/observer/step/tree_writer.h"

#include <fcntl.h>
#include <sys/statvfs.h>

#include "libs/base/clock.h"
#include "libs/base/error.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/observer/step_link.h"

enum {
    MIN_FREE_BYTES = 1 << 20,
};

void step_find_changes(struct step_recorder *step) {
    for (struct path_node *node = step->tree.root; node; node = node->next) {
        if (!node->changed_by_run)
            continue;
        path_tree_look(&step->tree, node, false);
        /* lstat would go on through a link that has taken the directory's place. */
        if (!path_node_is(node->parent, S_IFDIR))
            node->error = -ENOENT;
        node->step.is_replaced =
            !node_is_in_first_state(node) || (node->step.is_touched && path_node_is(node, S_IFDIR));
    }
}

bool step_describe_change(const char *path, struct path_state from, struct path_state to,
                          struct change *ret) {
    bool was_directory = state_is(from, S_IFDIR);
    *ret = (struct change){.path = path};
    if (to.error) {
        ret->kind = was_directory ? CHANGE_DIRECTORY_REMOVAL : CHANGE_REMOVAL;
        return true;
    }
    ret->mode = to.stamp->mode & 07777;
    ret->mtime_ns = to.stamp->mtime_ns;
    if (state_is(to, S_IFDIR)) {
        ret->kind = CHANGE_DIRECTORY;
        return from.error || was_directory;
    }
    if (state_is(to, S_IFLNK)) {
        ret->kind = CHANGE_SYMLINK;
        ret->target = to.target;
        return !was_directory;
    }
    ret->size = to.stamp->size;
    return state_is(to, S_IFREG) && !was_directory;
}

int step_create_tree_file(const struct tree *tree, const char *path) {
    AUTO(fd) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return negative_errno();
    int r = tree_write_head(tree, fd);
    return r < 0 ? r : MOVE_FD(fd);
}

/* The names that the changes have given to files that have several. */
struct links {
    struct id_map first_names; /* by inode: the index of the change */
    uint64_t missing_count;
};

static void links_cleanup(struct links *links) {
    id_map_cleanup(&links->first_names);
}

static int add_link(struct links *links, const struct stat *status, uint32_t index,
                    struct change *change) {
    uint32_t *first = id_map_at(&links->first_names, status->st_ino ^ status->st_dev << 44);
    if (!first)
        return -ENOMEM;
    if (*first == ID_NONE) {
        *first = index;
        links->missing_count += status->st_nlink - 1;
        return 0;
    }
    *change = (struct change){change->path, CHANGE_HARD_LINK, .original = *first};
    links->missing_count--;
    return 0;
}

static void describe_old_state(const struct path_node *node, struct change *change) {
    struct path_state first = node_first_state(node);
    if (first.error && node->step.is_known && state_is(node_first_state(node->parent), S_IFDIR)) {
        change->old = OLD_ABSENT;
    } else if (node->read && !checksum_equal(node->step.content, (struct checksum){0})) {
        change->old = OLD_CONTENT;
        change->old_content = node->step.content;
    }
}

static enum reason add_change(struct step_recorder *step, const struct path_node *node,
                              struct links *links, struct tree *tree) {
    struct change change;
    struct stat status = {0};
    if (!step_describe_change(node->path, node_first_state(node), node_state(node), &change))
        return REASON_UNUSUAL_OUTPUT;
    if (node->error == 0 &&
        (lstat(node->path, &status) < 0 || !tree_can_reproduce(node->path, &status)))
        return REASON_SIDE_EFFECT;
    if ((change.kind == CHANGE_SYMLINK && status.st_nlink > 1) ||
        (change.kind == CHANGE_FILE && tree_is_sparse(node->path, &status)))
        return REASON_UNUSUAL_OUTPUT;
    /* A hit would make another directory, and leave its caller in none. */
    if (node == step->directory &&
        (node->error || !stamp_same_file(&node->stamp, &node->before.stamp)))
        return REASON_UNUSUAL_OUTPUT;
    /* It is to be newer than the rest, and in time it would not be. */
    if (change.mtime_ns > clock_read_ns(CLOCK_REALTIME) + NS_PER_SECOND)
        return REASON_TIME;
    if (change.kind == CHANGE_FILE && status.st_nlink > 1 &&
        add_link(links, &status, (uint32_t)tree->changes.count, &change) < 0)
        return REASON_TOO_LARGE;
    describe_old_state(node, &change);
    change.turn = node->step.turn;
    if (tree->changes.count == MAX_CHANGES || vector_push(&tree->changes, change) < 0)
        return REASON_TOO_LARGE;
    return REASON_NONE;
}

/* Those come last. One that others use too, such as /tmp, is left alone. */
static int add_directory_times(const struct step_recorder *step, struct tree *tree) {
    for (const struct path_node *node = step->directory; node; node = node->next) {
        const struct path_node *child = node->children;
        while (child && !child->changed_by_run)
            child = child->hh.next;
        struct stamp now;
        if (!child || node->step.is_replaced || node == step->tree.root ||
            !path_below(node->path, step->directory->path) ||
            step->options->disk->look(node->path, &now) < 0 || now.mtime_ns < step->start_ns ||
            now.mtime_ns == node_first_state(node).stamp->mtime_ns ||
            tree->changes.count == MAX_CHANGES)
            continue;
        if (vector_add(&tree->changes, node->path, CHANGE_DIRECTORY_TIME,
                       .mtime_ns = now.mtime_ns) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int compare_times(const void *a, const void *b) {
    return COMPARE((*(struct change *const *)a)->mtime_ns, (*(struct change *const *)b)->mtime_ns);
}

static int rank_times(const struct step_recorder *step, struct tree *tree) {
    /* A file server's clock may be a little ahead. */
    int64_t end_ns = clock_read_ns(CLOCK_REALTIME) + NS_PER_SECOND;
    AUTO(vector) VECTOR(struct change *) fresh = {0};
    VECTOR_EACH (change, &tree->changes) {
        /* Some file systems count whole seconds. */
        int64_t start_ns = step->start_ns;
        start_ns -= change->mtime_ns % NS_PER_SECOND ? 0 : start_ns % NS_PER_SECOND;
        if (change->mtime_ns >= start_ns && change->mtime_ns <= end_ns &&
            vector_push(&fresh, change) < 0)
            return -ENOMEM;
    }
    vector_sort(&fresh, compare_times);
    uint32_t rank = 0;
    for (size_t i = 0; i < fresh.count; i++) {
        rank += i == 0 || fresh.items[i]->mtime_ns != fresh.items[i - 1]->mtime_ns;
        fresh.items[i]->rank = rank;
    }
    return 0;
}

void step_describe_changes(struct step_recorder *step, struct tree *ret) {
    AUTO(links) struct links links = {0};
    ret->start_ns = step->start_ns;
    for (const struct path_node *node = step->tree.root; node; node = node->next)
        step_check_left_state(step, node);
    FOR_EACH_REPLACED(node, step) {
        enum reason reason = add_change(step, node, &links, ret);
        if (reason) {
            step_refuse(step, reason, node->path);
            return;
        }
    }
    if (links.missing_count != 0)
        step_refuse(step, REASON_SIDE_EFFECT, "a hard link");
    if (add_directory_times(step, ret) < 0 || rank_times(step, ret) < 0)
        step_refuse(step, REASON_TOO_LARGE, NULL);
}

static enum reason add_content(struct step_recorder *step, const struct path_node *node, int to) {
    AUTO(fd) int fd = file_open_plain(AT_FDCWD, node->path, 0);
    if (fd < 0)
        return REASON_UNUSUAL_OUTPUT;
    /* A write may have failed unseen. */
    struct statvfs disk;
    if (fstatvfs(fd, &disk) == 0 && disk.f_blocks && disk.f_bavail * disk.f_frsize < MIN_FREE_BYTES)
        return REASON_FAILED;
    step_link_has_written(node->path);
    int r = tree_copy_content(fd, 0, node->stamp.size, to);
    if (!stamp_is_of(&node->stamp, fd))
        return REASON_OUTPUT_CHANGED;
    if (node->step.is_appended_to && !appenders_is_latest(&step->appenders, node->path))
        return REASON_OUTPUT_CHANGED;
    writers_check(&step->writers, node->path);
    return r < 0 ? REASON_STORE_FAILED : step->writers.reason;
}

void step_write_tree(struct step_recorder *step, const struct tree *tree, const char *path) {
    AUTO(fd) int fd = step_create_tree_file(tree, path);
    if (fd < 0)
        step_refuse(step, REASON_STORE_FAILED, NULL);
    const struct change *change = tree->changes.items;
    FOR_EACH_REPLACED(node, step) {
        if (step->reason)
            return;
        enum reason reason =
            change++->kind == CHANGE_FILE ? add_content(step, node, fd) : REASON_NONE;
        if (reason)
            step_refuse(step, reason, node->path);
    }
}
