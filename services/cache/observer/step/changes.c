#include "services/cache/observer/step/changes.h"

#include <fcntl.h>
#include <sys/statvfs.h>

#include "libs/base/file.h"
#include "services/cache/action/ownership.h"
#include "services/cache/observer/step/uses.h"
#include "services/cache/observer/step_link.h"
#include "services/cache/observer/tracee.h"

enum {
    CHEAP_BYTES = 64 << 20, /* to copy */
};

static struct expectation expect_change(struct path_node *node) {
    return (struct expectation){EXPECT_CHANGE, node};
}

static bool has_room_for(struct step_recorder *step, uint64_t size) {
    if (step->saved_fd < 0)
        step->saved_fd = file_create_nameless(step->options->step->scratch_directory);
    struct statvfs disk;
    return step->saved_bytes + size <= CHEAP_BYTES ||
           (fstatvfs(step->saved_fd, &disk) == 0 && size < disk.f_bavail * disk.f_frsize / 4);
}

/* So that the step can be taken back. A second run would write over a file unseen again. */
static void save_content(struct step_recorder *step, struct path_node *node) {
    uint64_t size = node->stamp.size;
    AUTO(fd) int fd = file_open_plain(AT_FDCWD, node->path, 0);
    if (node->read || size <= CHEAP_BYTES)
        node->step.content = tree_checksum_content(fd);
    if (node->step.blind_mode && !node->step.is_known && step->saved_bytes + size > CHEAP_BYTES) {
        node->step.is_left_alone = true;
        return;
    }
    if (!has_room_for(step, size) ||
        lseek(step->saved_fd, (off_t)step->saved_bytes, SEEK_SET) < 0 ||
        (size > 0 && tree_copy_content(fd, 0, size, step->saved_fd) < 0)) {
        step_stop_first(step, REASON_TOO_LARGE, node->path);
        return;
    }
    node->step.saved_at = step->saved_bytes + 1;
    step->saved_bytes += size;
}

static bool has_changed_unseen(const struct step_recorder *step, const struct path_node *node) {
    struct stamp now;
    int r = step->options->disk->look(node->path, &now);
    if (r < 0 || node->error)
        return r != node->error;
    return !S_ISDIR(now.mode) && !stamp_equal(&now, &node->stamp);
}

static pid_t author_of(const struct thread *thread) {
    return thread->step.launcher ?: thread->pid;
}

void step_end_changes(struct step_recorder *step) {
    const struct thread *thread = step->thread;
    size_t kept_count = 0;
    VECTOR_EACH (announcement, &step->announcements) {
        struct path_node *node = announcement->node;
        if (announcement->author != author_of(thread)) {
            step->announcements.items[kept_count++] = *announcement;
            continue;
        }
        step_note_left_state(step, node);
        if (thread->step.launcher && path_node_is(node, S_IFREG))
            writers_watch(&step->writers, node->path, 0);
    }
    step->announcements.count = kept_count;
}

static void note_peculiarities(struct path_node *node) {
    struct stat status;
    if (node->error || lstat(node->path, &status) < 0)
        return;
    node->step.was_own = tree_can_reproduce(node->path, &status);
    node->step.is_plain = node->step.was_own && (S_ISDIR(status.st_mode) || status.st_nlink == 1) &&
                          !tree_is_sparse(node->path, &status);
}

void step_begin_change(struct step_recorder *step, struct path_node *node) {
    if (vector_add(&step->announcements, author_of(step->thread), node) < 0)
        step_refuse(step, REASON_TOO_LARGE, NULL);
    if (node->changed_by_run)
        return;
    step_link_will_change(node->path);
    path_tree_settle(&step->tree, node);
    if (has_changed_unseen(step, node))
        step_refuse(step, REASON_INPUT_CHANGED, node->path);
    if (step_is_stream_file(step, node)) {
        step_stop_first(step, REASON_OUTPUT_CHANGED, node->path);
        node->step.is_left_alone = true;
    }
    if (node->read)
        step_take_digest(step, node);
    if (path_node_is(node, S_IFREG))
        save_content(step, node);
    else if (path_node_is(node, S_IFDIR))
        node->flags |= INPUT_MODE_COUNTS;
    else if (node->error == 0 && !path_node_is(node, S_IFLNK))
        step_stop_first(step, REASON_SPECIAL_FILE, node->path);
    /* That decides whether the change is allowed, and which group a new file gets. */
    node->parent->flags |= INPUT_MODE_COUNTS;
    node->step.ownership = node->error ? 0 : ownership_of(node->path);
    note_peculiarities(node);
    node->before.error = node->error;
    node->before.stamp = node->stamp;
    node->step.target = node->target;
    node->changed_by_run = true;
    path_node_need(node);
}

/* A change would show under the file's other names, which are not known. */
static void require_one_name(struct step_recorder *step, const struct path_node *node) {
    struct stat status;
    if (!path_node_is(node, S_IFREG) || lstat(node->path, &status) < 0 || status.st_nlink == 1)
        return;
    if (node_is_in_first_state(node))
        step_refuse(step, REASON_SIDE_EFFECT, node->path);
    /* The old content would be saved a second time, with the first change in it. */
    if (!node->changed_by_run && MOVE_LEAVING(step->has_changed_linked_file, true))
        step->is_irreversible = true;
}

static mode_t mode_after_umask(const struct step_recorder *step, mode_t mode) {
    long mask = tracee_status_field(step->thread->pid, "\nUmask:", 8);
    return mask < 0 ? 0 : S_IFREG | (mode & 07777 & ~(mode_t)mask);
}

struct expectation step_write(struct step_recorder *step, struct path_node *node, int flags,
                              mode_t mode) {
    bool creates = flags & O_CREAT;
    bool fails = node->error ? !creates : creates && (flags & O_EXCL);
    if (fails || path_node_is(node, S_IFDIR) || path_node_is(node, S_IFLNK)) {
        step_learn(step, node, KNOWS_PRESENCE);
        return NO_EXPECTATION;
    }
    require_one_name(step, node);
    if (!node->changed_by_run && (flags & O_APPEND) && !(flags & O_TRUNC)) {
        node->step.is_appended_to = true;
        if (!appenders_join(&step->appenders, step->options->step->scratch_directory, node->path))
            step_refuse(step, REASON_OUTPUT_CHANGED, node->path);
    }
    if (!node->changed_by_run)
        node->step.first_opening =
            node->error || (flags & O_TRUNC) ? OPENING_EMPTIES : OPENING_KEEPS;
    if (!(flags & O_TRUNC))
        step_read(step, node);
    else if (creates && !(flags & O_EXCL) && !node->changed_by_run)
        node->step.blind_mode = mode_after_umask(step, mode);
    else
        step_learn(step, node, KNOWS_PRESENCE);
    step_begin_change(step, node);
    return (struct expectation){(flags & O_ACCMODE) == O_RDONLY ? EXPECT_CHANGE : EXPECT_OPENED,
                                node};
}

struct expectation step_create(struct step_recorder *step, struct path_node *node) {
    step_learn(step, node, KNOWS_PRESENCE);
    if (node->error == 0)
        return NO_EXPECTATION;
    step_begin_change(step, node);
    return expect_change(node);
}

struct expectation step_remove(struct step_recorder *step, struct path_node *node) {
    step_learn(step, node, KNOWS_PRESENCE);
    if (node->error)
        return NO_EXPECTATION;
    /* Only an empty directory can go. */
    step_list(step, node);
    step_begin_change(step, node);
    return expect_change(node);
}

struct expectation step_edit(struct step_recorder *step, struct path_node *node) {
    step_learn(step, node, KNOWS_CONTENT);
    if (node->error)
        return NO_EXPECTATION;
    require_one_name(step, node);
    if (path_node_is(node, S_IFDIR))
        node->step.is_touched = node->step.is_measured = true;
    step_begin_change(step, node);
    return expect_change(node);
}

struct move {
    struct step_recorder *step;
    struct path_node *from;
    struct path_node *to;
};

static void move_node(struct move move);

static int move_child(void *context, int dir_fd, const char *name, int type) {
    const struct move *parents = context;
    struct step_recorder *step = parents->step;
    struct move move = {step, path_tree_child(&step->tree, parents->from, name),
                        path_tree_child(&step->tree, parents->to, name)};
    if (!move.from || !move.to)
        return -E2BIG;
    step_learn(step, move.to, KNOWS_PRESENCE);
    move_node(move);
    return 0;
}

/* To move a directory is to read all that is in it, remove that, and write it elsewhere. */
static void move_node(struct move move) {
    struct step_recorder *step = move.step;
    step_learn(step, move.from, KNOWS_CONTENT);
    step_list(step, move.from);
    move.from->step.is_moved |= node_is_in_first_state(move.from);
    move.from->step.is_measured |= !path_node_is(move.from, S_IFREG);
    if (path_node_is(move.from, S_IFREG))
        writers_watch(&step->writers, move.from->path, 0);
    step_begin_change(step, move.from);
    step_begin_change(step, move.to);
    if (path_node_is(move.from, S_IFDIR) &&
        directory_visit(AT_FDCWD, move.from->path, move_child, &move) < 0)
        step_refuse(step, REASON_TOO_LARGE, move.from->path);
}

struct expectation step_rename(struct step_recorder *step, struct path_node *from,
                               struct path_node *to, bool replaces) {
    bool is_blind = replaces && path_node_is(from, S_IFREG) && !to->changed_by_run && from != to;
    if (is_blind)
        to->step.blind_mode = from->stamp.mode;
    else
        step_learn(step, to, KNOWS_PRESENCE);
    bool is_into_itself = false;
    for (const struct path_node *node = to; node != step->tree.root; node = node->parent)
        is_into_itself |= node == from;
    if (from->error || is_into_itself || (!replaces && to->error == 0)) {
        step_learn(step, from, KNOWS_PRESENCE);
        return NO_EXPECTATION;
    }
    step_list(step, to);
    move_node((struct move){step, from, to});
    return expect_change(to);
}

struct expectation step_add_link(struct step_recorder *step, struct path_node *from,
                                 struct path_node *to) {
    if (from)
        step_learn(step, from, KNOWS_PRESENCE);
    /* That changes the file's count of links, and a later write would reach both. */
    if (from && from->error == 0 && to->error && node_is_in_first_state(from))
        step_refuse(step, REASON_SIDE_EFFECT, from->path);
    struct expectation expectation = step_create(step, to);
    if (!from && expectation.node)
        expectation.kind = EXPECT_OPENED;
    return expectation;
}

bool step_is_changing(const struct step_recorder *step, const struct path_node *node) {
    VECTOR_EACH (announcement, &step->announcements) {
        if (announcement->node == node)
            return true;
    }
    return false;
}

/* The watch has begun only now, and another process may have written since the call's start. */
static void check_first_opening(struct step_recorder *step, struct path_node *node) {
    unsigned opening = MOVE_LEAVING(node->step.first_opening, OPENING_NONE);
    if (opening == OPENING_NONE)
        return;
    struct stamp now;
    if (step->options->disk->look(node->path, &now) < 0 ||
        (opening == OPENING_KEEPS ? !stamp_equal(&now, &node->before.stamp) : now.size > 0))
        step_refuse(step, REASON_OUTPUT_CHANGED, node->path);
}

void step_confirm(struct step_recorder *step, struct expectation expectation, int64_t result) {
    struct path_node *node = expectation.node;
    if (expectation.kind == EXPECT_LOCKED && (result == -EAGAIN || result == -EACCES))
        step_refuse(step, REASON_OTHER_PROCESS, "a lock");
    if (!node)
        return;
    __auto_type earlier = node->step.left;
    step_end_changes(step);
    if (result >= 0 && path_node_is(node, S_IFREG))
        writers_watch(&step->writers, node->path, expectation.kind == EXPECT_OPENED);
    /* To open a file does not put another in its place. */
    if (expectation.kind == EXPECT_OPENED && earlier.is_present &&
        earlier.inode != node->stamp.inode && !step_is_changing(step, node))
        step_refuse(step, REASON_OUTPUT_CHANGED, node->path);
    if (result >= 0) {
        check_first_opening(step, node);
        return;
    }
    node->step.first_opening = OPENING_NONE;
    step_learn(step, node, KNOWS_PRESENCE);
    /* The others follow from the files, or from what the host's file systems can do. */
    if (result == -ENOSPC || result == -EDQUOT || result == -EIO || result == -ENOMEM ||
        result == -EMFILE || result == -ENFILE || result == -ETXTBSY || result == -EBUSY)
        step_refuse(step, REASON_FAILED, node->path);
}
