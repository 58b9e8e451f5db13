#include "services/cache/observer/step/summary.h"

#include <sys/wait.h>

#include "libs/base/clock.h"
#include "services/cache/action/file_order.h"
#include "services/cache/action/result.h"
#include "services/cache/observer/step/reads.h"
#include "services/cache/observer/step/tree_writer.h"

/* An output's mtime that is not the clock's may be a copy of an input's, as under cp -p. Some
 * programs copy whole seconds. */
static int count_copied_times(struct step_recorder *step, const struct tree *tree) {
    AUTO(id_map) struct id_map seconds = {0};
    VECTOR_EACH (change, &tree->changes) {
        bool has_time = change->kind == CHANGE_FILE || change->kind == CHANGE_SYMLINK;
        if (has_time && !change->rank &&
            id_map_set(&seconds, (uint64_t)(change->mtime_ns / NS_PER_SECOND), 0) < 0)
            return -ENOMEM;
    }
    for (struct path_node *node = step->tree.root; node && seconds.count > 0; node = node->next) {
        uint64_t second = (uint64_t)(node_first_state(node).stamp->mtime_ns / NS_PER_SECOND);
        if (node->step.is_measured && id_map_find(&seconds, second) != ID_NONE)
            node->flags |= INPUT_MTIME_COUNTS;
    }
    return 0;
}

/* A program that reads each file that it examines has no need of their times. */
static bool may_have_compared(const struct step_recorder *step) {
    for (const struct path_node *node = step->tree.root; node; node = node->next)
        if (node->step.is_compared ||
            (node->step.is_timed && (!node->step.is_opened || node->changed_by_run)))
            return true;
    return false;
}

static bool is_replaceable(const struct path_node *node) {
    return node->step.blind_mode && !node->step.is_known && node->step.is_replaced &&
           path_node_is(node, S_IFREG) &&
           (node->before.error || node->before.stamp.mode == node->step.blind_mode);
}

static enum input_kind kind_of(const struct path_node *node) {
    struct path_state first = node_first_state(node);
    if (is_replaceable(node))
        return INPUT_REPLACEABLE;
    if (first.error)
        return first.error == -ENOENT ? INPUT_ABSENT : INPUT_DENIED;
    if (state_is(first, S_IFDIR))
        return node->listed ? INPUT_LISTING : INPUT_DIRECTORY;
    if (state_is(first, S_IFLNK))
        return INPUT_SYMLINK;
    if (node->read)
        return INPUT_FILE;
    return node->step.is_measured ? INPUT_PROBED : INPUT_PRESENT;
}

static bool has_replaced_child(const struct path_node *node) {
    for (const struct path_node *child = node->children; child; child = child->hh.next)
        if (child->step.is_replaced)
            return true;
    return false;
}

static struct input input_of(const struct path_node *node, bool order_counts) {
    struct path_state first = node_first_state(node);
    struct input input = {
        .path = node->path,
        .stamp = *first.stamp,
        .digest = node->before.digest,
        .parent = node->parent->index,
        .flags = (uint16_t)(node->flags | (node->step.is_replaced ? INPUT_IS_EDITED : 0)),
        .kind = (uint8_t)kind_of(node),
    };
    if (input.kind == INPUT_REPLACEABLE)
        input.stamp = (struct stamp){.mode = node->step.blind_mode};
    if (input.kind == INPUT_SYMLINK)
        input.target = first.target;
    if (input.kind == INPUT_LISTING) {
        input.digest = node->step.names;
        input.flags |= has_replaced_child(node) ? INPUT_IS_EDITED : 0;
    }
    if (order_counts && node->step.is_timed) {
        input.flags |= INPUT_ORDER_COUNTS;
        input.status = file_order_status(first.stamp->mtime_ns);
    }
    return input;
}

static enum reason judge_input(const struct path_node *node, const struct input *input) {
    int error = node_first_state(node).error;
    if (node->unstable)
        return REASON_INPUT_CHANGED;
    if (error && error != -ENOENT && error != -EACCES)
        return REASON_OPAQUE_CALL;
    /* It would not be the older against what the step makes, and in time it will be. */
    if ((input->flags & INPUT_ORDER_COUNTS) &&
        input->stamp.mtime_ns > clock_read_ns(CLOCK_REALTIME))
        return REASON_TIME;
    return REASON_NONE;
}

static void collect_inputs(struct step_recorder *step, struct input_set *set) {
    bool order_counts = may_have_compared(step);
    for (struct path_node *node = step->tree.root; node && !step->reason; node = node->next) {
        if (!node->needed)
            continue;
        /* Nothing was in a directory that the step has made, and only the step is to write there.
         */
        if (!node->parent->needed || !state_is(node_first_state(node->parent), S_IFDIR)) {
            node->needed = false;
            if (node_first_state(node).error == 0)
                step_refuse(step, REASON_OUTPUT_CHANGED, node->path);
            continue;
        }
        node->index = set->count;
        struct input *input = &set->inputs[set->count++];
        *input = input_of(node, order_counts);
        enum reason reason = judge_input(node, input);
        if (reason)
            step_refuse(step, reason, node->path);
    }
}

static void collect_variables(struct step_recorder *step, struct input_set *set) {
    struct span names = step->options->step->variables;
    set->variables = arena_new_array(&step->tree.arena, names.size, sizeof(*set->variables));
    for (const char *name = NULL; set->variables && (name = strings_next(names, name));)
        set->variables[set->variable_count++].name = name;
    if (!set->variables || set->variable_count > MAX_VARIABLES)
        step_refuse(step, REASON_TOO_LARGE, NULL);
}

/* The daemon cannot tell what was in a directory that the step has changed. */
static void check_listings(struct step_recorder *step) {
    for (struct path_node *node = step->tree.root; node; node = node->next)
        if (node->listed)
            step_list(step, node);
}

static struct output store_tree(struct step_recorder *step, const struct tree *tree) {
    const struct step_options *options = step->options->step;
    struct output output = {options->tree_path, .flags = OUTPUT_TREE | OUTPUT_EDITED};
    step_write_tree(step, tree, options->tree_path);
    if (step->options->disk->look(output.path, &output.stamp) < 0)
        step_refuse(step, REASON_STORE_FAILED, NULL);
    if (!tree_find_escape(tree, &options->confinement))
        output.flags |= OUTPUT_CONFINED;
    return output;
}

void step_finish(struct step_recorder *step, int wait_status, struct buffer *observation) {
    if (step->open_run_count != 0)
        step_refuse(step, REASON_INTERRUPTED, "a command inside it");
    step_find_changes(step);
    check_listings(step);
    AUTO(tree) struct tree tree = {0};
    step_describe_changes(step, &tree);
    struct input_set set = {.relevant = step->conditions, .is_step = true};
    set.inputs = arena_new_array(&step->tree.arena, step->tree.count, sizeof(*set.inputs));
    if (!set.inputs || count_copied_times(step, &tree) < 0) {
        step_refuse(step, REASON_TOO_LARGE, NULL);
        return;
    }
    collect_inputs(step, &set);
    collect_variables(step, &set);

    struct output output;
    struct result result = {.outputs = &output,
                            .inner_rules = step->inner_rules,
                            .exit_status = WEXITSTATUS(wait_status)};
    if (!step->reason && wait_status == 0 && tree.changes.count > 0)
        result.outputs[result.output_count++] = store_tree(step, &tree);
    step_refuse(step, step->writers.reason, NULL);
    if (step->reason)
        return;
    input_set_encode(&set, observation);
    result_encode(&result, observation);
    if (observation->failed)
        step_refuse(step, REASON_TOO_LARGE, NULL);
}
