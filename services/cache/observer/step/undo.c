#include "services/cache/observer/step/undo.h"

#include <fcntl.h>

#include "libs/base/file.h"
#include "services/cache/action/ownership.h"
#include "services/cache/observer/step/changes.h"
#include "services/cache/observer/step/tree_writer.h"
#include "services/cache/observer/step_link.h"

static bool is_swapped(const struct path_node *node) {
    struct path_state first = node_first_state(node);
    return !first.error && !node->error && state_is(first, S_IFDIR) != path_node_is(node, S_IFDIR);
}

static bool is_open_for_writing(const char *path) {
    AUTO(fd) int fd = file_open_plain(AT_FDCWD, path, 0);
    return fd >= 0 && stamp_is_open_for_writing(fd);
}

/* Another writer's part of a file must not be lost, so the step's own part stays too. */
static bool stays(struct step_recorder *step, const struct path_node *node, bool has_ended) {
    if (path_node_is(node, S_IFDIR))
        return node->step.is_shared && !node->step.was_missed;
    const __auto_type left = &node->step.left;
    bool is_replaced = left->is_known && !node->error && !step_is_changing(step, node) &&
                       (!left->is_present || left->inode != node->stamp.inode);
    bool is_shared = is_replaced || (path_node_is(node, S_IFREG) &&
                                     (writers_is_shared(&step->writers, node->path) ||
                                      (has_ended && is_open_for_writing(node->path))));
    step->has_lasting_effects |= is_shared;
    return is_shared;
}

/* A tree has no owners, attributes or holes, nor links to files outside it. */
static bool can_restore(const struct step_recorder *step, const struct path_node *node) {
    if (node->before.error)
        return true;
    if (!node->error && stamp_same_file(&node->stamp, &node->before.stamp))
        return node->step.ownership == ownership_of(node->path);
    /* What it has only removed, the second run removes again. */
    bool is_passed_on = node->step.is_moved || (node->read && !node->step.was_own);
    return (node->step.is_plain || !is_passed_on) && node != step->directory;
}

static bool describe_undo(struct step_recorder *step, bool has_ended, struct tree *ret) {
    step_find_changes(step);
    FOR_EACH_REPLACED(node, step) {
        if (node->step.is_left_alone || stays(step, node, has_ended))
            continue;
        struct path_state now = node_state(node);
        now.error = is_swapped(node) ? -ENOENT : now.error;
        struct change change;
        if (!can_restore(step, node) ||
            !step_describe_change(node->path, now, node_first_state(node), &change) ||
            (change.kind == CHANGE_FILE && !node->step.saved_at))
            return false;
        change.offset = node->step.saved_at - 1;
        if (change.kind == CHANGE_FILE && path_node_is(node, S_IFREG) &&
            stamp_same_file(&node->stamp, &node->before.stamp))
            change.old = OLD_SAME_FILE;
        if (ret->changes.count == MAX_CHANGES || vector_push(&ret->changes, change) < 0)
            return false;
    }
    return true;
}

bool step_has_done_nothing(struct step_recorder *step) {
    step_find_changes(step);
    FOR_EACH_REPLACED(node, step) {
        if (!node->step.is_left_alone || !step_is_stream_file(step, node))
            return false;
    }
    return !step->has_lasting_effects && !step->is_irreversible;
}

bool step_can_be_undone(struct step_recorder *step) {
    AUTO(tree) struct tree tree = {0};
    return !step->is_irreversible && describe_undo(step, false, &tree);
}

bool step_may_share_changes(const struct step_recorder *step) {
    FOR_EACH_REPLACED(node, step) {
        if (node->read || node->step.is_shared || node->step.is_left_alone)
            return true;
    }
    return false;
}

static void remove_own(const struct path_node *node) {
    for (const struct path_node *child = node->children; child; child = child->hh.next)
        if (child->changed_by_run && !child->error)
            remove_own(child);
    step_link_will_change(node->path);
    remove(node->path);
}

void step_clear_swapped_paths(struct step_recorder *step) {
    step_find_changes(step);
    FOR_EACH_REPLACED(node, step) {
        if (is_swapped(node))
            remove_own(node);
    }
}

void step_write_undo(struct step_recorder *step, const char *path) {
    AUTO(tree) struct tree tree = {0};
    if (!describe_undo(step, true, &tree))
        return;
    AUTO(fd) int fd = step_create_tree_file(&tree, path);
    int r = fd;
    VECTOR_EACH (change, &tree.changes) {
        if (r >= 0 && change->kind == CHANGE_FILE)
            r = tree_copy_content(step->saved_fd, change->offset, change->size, fd);
    }
    if (r < 0)
        unlink(path);
}
