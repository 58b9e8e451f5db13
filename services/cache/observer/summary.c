#include "services/cache/observer/summary.h"

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "services/cache/action/file_status.h"
#include "services/cache/action/result.h"

/* Whether the file is still the inode that the run wrote, as the run left it. */
static bool is_untouched(const struct path_node *node, const struct stamp *left) {
    struct stat pinned;
    if (node->made.pin_fd <= 0 || fstat(node->made.pin_fd, &pinned) < 0)
        return false;
    struct stamp written = stamp_from_stat(&pinned);
    return stamp_same_file(&written, &node->stamp) &&
           (!node->made.is_final || stamp_equal(left, &node->stamp));
}

/* Then nothing in it is an input, whether the run has left it or removed it. */
static bool is_in_own_directory(const struct path_node *node) {
    return node->parent->changed_by_run || node->parent->made.removed;
}

static enum reason classify_temporary(struct path_node *node) {
    if (!node->made.removed)
        return REASON_OUTPUT_CHANGED;
    if (node->made.existed)
        return REASON_SIDE_EFFECT;
    /* A file under that fixed name would be lost, so a hit needs there to be none. Only a tool
     * is known to choose another name if one is taken: for a script it may be a lock. */
    if (!(node->made.temporary && node->made.by_tool) && !is_in_own_directory(node)) {
        node->changed_by_run = false;
        path_node_need(node);
    }
    return REASON_NONE;
}

static enum reason add_output(struct result *result, struct output output) {
    if (result->output_count == MAX_OUTPUTS)
        return REASON_TOO_LARGE;
    result->outputs[result->output_count++] = output;
    return REASON_NONE;
}

/* A tool that fails removes its old output. What it does may go by what it finds there, so that
 * is an input. */
static enum reason add_removal(struct path_node *node, struct result *result) {
    node->before.counts = true;
    path_node_need(node);
    return add_output(result, (struct output){.path = node->path, .flags = OUTPUT_REMOVED});
}

static uint32_t flags_of(const struct path_node *node, const struct summary_options *options) {
    if (path_node_is(node, S_IFDIR))
        return OUTPUT_DIRECTORY;
    if (node->before.is_edited)
        return OUTPUT_EDITED | OUTPUT_EXACT_MODE | (node->before.error ? OUTPUT_NEW_ARCHIVE : 0);
    if (node->made.is_lock)
        return OUTPUT_LOCK | OUTPUT_IN_PLACE;
    return (node->made.in_place ? OUTPUT_IN_PLACE : 0) |
           (node->made.mode_set ? OUTPUT_EXACT_MODE : 0) |
           (node == options->depfile || text_ends_with(node->path, ".d") ? OUTPUT_DEPFILE : 0);
}

/* A path that the run made is an output if it is still there, and else a temporary file. */
static enum reason classify_changed_node(struct path_tree *tree, struct path_node *node,
                                         const struct summary_options *options,
                                         struct result *result) {
    struct stamp left = node->stamp;
    path_tree_look(tree, node, false);
    node->needed = false;
    if (node->error && node->made.removed && node->made.existed && options->exit_status)
        return add_removal(node, result);
    if (node->error)
        return classify_temporary(node);
    uint32_t flags = flags_of(node, options);
    if (flags & OUTPUT_DIRECTORY) {
        if ((!options->is_toolchain_only && !node->made.mode_is_hosts) || node->made.existed ||
            node->made.mode_set)
            return REASON_SIDE_EFFECT;
        /* What the run did below it went by its being empty. */
        node->before.counts = true;
        node->before.error = -ENOENT;
    } else if (!path_node_is(node, S_IFREG) || node->made.temporary || node->made.kept_old ||
               node->made.times_set ||
               ((flags & OUTPUT_IN_PLACE) && (flags & OUTPUT_EXACT_MODE) &&
                !options->is_toolchain_only && !node->made.mode_is_hosts)) {
        /* A script may have worked the new mode out from the old one. */
        return REASON_SIDE_EFFECT;
    }
    if (node->made.removed || !is_untouched(node, &left))
        return REASON_OUTPUT_CHANGED;
    path_node_need(node->before.counts ? node : node->parent);
    mode_t mode = flags & OUTPUT_EXACT_MODE ? node->stamp.mode & 07777 : node->made.mode;
    return add_output(result, (struct output){node->path, mode, flags, .stamp = node->stamp});
}

static enum input_kind kind_of(const struct path_node *node) {
    if (node->before.counts && node->before.error)
        return INPUT_ABSENT;
    if (node->before.counts)
        return node->before.is_edited ? INPUT_FILE : INPUT_PROBED;
    if (node->error)
        return node->error == -ENOENT ? INPUT_ABSENT : INPUT_DENIED;
    if (path_node_is(node, S_IFDIR))
        return node->listed || node->filter ? INPUT_LISTING : INPUT_DIRECTORY;
    if (path_node_is(node, S_IFLNK))
        return INPUT_SYMLINK;
    if (node->read)
        return INPUT_FILE;
    return node->filter ? INPUT_LOADER_CACHE : INPUT_PROBED;
}

static enum reason add_input(struct path_node *node, struct input_set *set) {
    node->needed &= node->parent->needed && !is_in_own_directory(node);
    if (!node->needed)
        return REASON_NONE;
    if (node->unstable)
        return REASON_INPUT_CHANGED;
    if (node->error && node->error != -ENOENT && node->error != -EACCES)
        return REASON_OPAQUE_CALL;
    enum input_kind kind = kind_of(node);
    const char *target = node->target ?: node->filter;
    node->index = set->count;
    set->inputs[set->count++] = (struct input){
        .path = node->path,
        .target = kind == INPUT_FILE ? NULL : target,
        .stamp = node->before.counts ? node->before.stamp : node->stamp,
        .digest = node->before.digest,
        .parent = node->parent->index,
        .status = node->status,
        .kind = (uint8_t)kind,
        .flags = (uint16_t)(node->flags | (node->before.counts ? INPUT_IS_EDITED : 0)),
    };
    return REASON_NONE;
}

/* Call it when all else that is needed has been marked. */
static void need_for_text(struct path_node *node) {
    for (; !node->needed; node = node->parent) {
        node->needed = true;
        node->flags |= INPUT_IS_FOR_TEXT;
    }
}

static enum reason collect_outputs(struct path_tree *tree, const struct summary_options *options,
                                   struct result *result, const char **ret_culprit) {
    for (struct path_node *node = tree->root; node; node = node->next) {
        if (!node->changed_by_run)
            continue;
        enum reason reason = classify_changed_node(tree, node, options, result);
        if (reason) {
            *ret_culprit = node->path;
            return reason;
        }
    }
    return REASON_NONE;
}

static enum reason collect_inputs(struct path_tree *tree, struct input_set *set,
                                  const char **ret_culprit) {
    for (struct path_node *node = tree->root; node; node = node->next)
        if (node->is_locale)
            need_for_text(node);
    for (struct path_node *node = tree->root; node; node = node->next) {
        enum reason reason = add_input(node, set);
        if (reason) {
            *ret_culprit = node->path;
            return reason;
        }
    }
    return REASON_NONE;
}

enum reason summary_encode(struct path_tree *tree, const struct summary_options *options,
                           struct buffer *out, const char **ret_culprit) {
    struct input_set set = options->set;
    set.inputs = arena_new_array(&tree->arena, tree->count, sizeof(struct input));
    set.roots = tree->roots;
    struct result result = {
        .outputs = arena_new_array(&tree->arena, MAX_OUTPUTS, sizeof(struct output)),
        .exit_status = options->exit_status,
    };
    if (!set.inputs || !result.outputs)
        return REASON_TOO_LARGE;

    enum reason reason = collect_outputs(tree, options, &result, ret_culprit);
    if (reason)
        return reason;
    reason = collect_inputs(tree, &set, ret_culprit);
    if (reason)
        return reason;
    if (options->source && options->source->read && options->source->needed)
        set.source = options->source->index;
    set.unread_order = file_status_unread_order(&set);
    input_set_encode(&set, out);
    result_encode(&result, out);
    return out->failed ? REASON_TOO_LARGE : REASON_NONE;
}
