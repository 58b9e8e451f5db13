#include "services/cache/observer/summary.h"

#include "libs/base/cleanup.h"
#include "services/cache/common/input_set.h"
#include "services/cache/common/result.h"

/* Whether the file is still the inode that the run wrote, as the run left it. */
static bool is_untouched(const struct path_node *node, const struct stamp *left) {
    struct stat pinned;
    if (node->made.pin_fd <= 0 || fstat(node->made.pin_fd, &pinned) < 0)
        return false;
    struct stamp written = stamp_from_stat(&pinned);
    return stamp_same_file(&written, &node->stamp) &&
           (!node->made.sealed || stamp_equal(left, &node->stamp));
}

/* A path that the run made is an output if it is still there, and else a temporary file. */
static enum reason settle_own_node(struct path_tree *tree, struct path_node *node,
                                   struct result *result) {
    struct stamp left = node->stamp;
    path_tree_look(tree, node, false);
    node->needed = false;
    if (node->error) {
        if (!node->made.removed)
            return REASON_OUTPUT_CHANGED;
        if (node->made.existed)
            return REASON_SIDE_EFFECT;
        /* A file under that fixed name would be lost, so a hit needs there to be none. */
        if (!node->made.temporary && !node->parent->own) {
            node->own = false;
            path_node_need(node);
        }
        return REASON_NONE;
    }
    if (!path_node_is(node, S_IFREG) || node->made.temporary ||
        (node->made.in_place && node->made.mode_set))
        return REASON_SIDE_EFFECT;
    if (node->made.removed || !is_untouched(node, &left))
        return REASON_OUTPUT_CHANGED;
    if (result->output_count == MAX_OUTPUTS)
        return REASON_TOO_LARGE;
    path_node_need(node->parent);
    result->outputs[result->output_count++] = (struct output){
        .path = node->path,
        .mode = node->made.mode_set ? node->stamp.mode & 07777 : node->made.mode,
        .flags = (node->made.in_place ? OUTPUT_IN_PLACE : 0) |
                 (node->made.mode_set ? OUTPUT_EXACT_MODE : 0),
        .stamp = node->stamp,
    };
    return REASON_NONE;
}

static enum input_kind kind_of(const struct path_node *node) {
    if (node->error)
        return node->error == -ENOENT ? INPUT_ABSENT : INPUT_DENIED;
    if (path_node_is(node, S_IFDIR))
        return node->listed ? INPUT_LISTING : INPUT_DIRECTORY;
    if (path_node_is(node, S_IFLNK))
        return INPUT_SYMLINK;
    return node->read ? INPUT_FILE : INPUT_PROBED;
}

static enum reason collect_inputs(struct path_tree *tree, struct input_set *set) {
    for (struct path_node *node = tree->root; node; node = node->next) {
        node->needed &= node->parent->needed;
        if (!node->needed)
            continue;
        if (node->unstable)
            return REASON_INPUT_CHANGED;
        if (node->error && node->error != -ENOENT && node->error != -EACCES)
            return REASON_OPAQUE_CALL;
        node->index = set->count;
        set->inputs[set->count++] = (struct input){
            .path = node->path,
            .target = node->target,
            .stamp = node->stamp,
            .parent = node->parent->index,
            .kind = (uint8_t)kind_of(node),
        };
    }
    return REASON_NONE;
}

enum reason summary_encode(struct path_tree *tree, const struct summary_options *options,
                           struct buffer *out) {
    struct input_set set = {
        .inputs = arena_new_array(&tree->arena, tree->count, sizeof(struct input)),
        .relevant = options->conditions,
    };
    struct result result = {
        .outputs = arena_new_array(&tree->arena, MAX_OUTPUTS, sizeof(struct output)),
    };
    if (!set.inputs || !result.outputs)
        return REASON_TOO_LARGE;

    enum reason reason = REASON_NONE;
    for (struct path_node *node = tree->root; node && !reason; node = node->next)
        if (node->own)
            reason = settle_own_node(tree, node, &result);
    reason = reason ?: collect_inputs(tree, &set);
    if (reason)
        return reason;
    if (options->source && options->source->read)
        set.source = options->source->index;
    input_set_encode(&set, out);
    result_encode(&result, out);
    return out->failed ? REASON_TOO_LARGE : REASON_NONE;
}
