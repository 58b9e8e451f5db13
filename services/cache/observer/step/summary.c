#include "services/cache/observer/step/summary.h"

#include <sys/wait.h>

#include "libs/base/clock.h"
#include "services/cache/action/file_order.h"
#include "services/cache/action/ownership.h"
#include "services/cache/action/result.h"
#include "services/cache/observer/step/tree_writer.h"
#include "services/cache/observer/step/uses.h"

/* A directory too often has the second of one of its files. */
static void count_set_times(struct step_recorder *step, const struct tree *tree) {
    VECTOR_EACH (change, &tree->changes) {
        if (change->kind <= CHANGE_SYMLINK && !change->rank)
            step_note_set_time(step, change->mtime_ns);
    }
    for (struct path_node *node = step->tree.root; node; node = node->next) {
        struct path_state first = node_first_state(node);
        int64_t time = first.stamp->mtime_ns / (state_is(first, S_IFREG) ? NS_PER_SECOND : 1);
        if ((node->step.is_measured && id_map_find(&step->set_times, (uint64_t)time) != ID_NONE) ||
            (node->step.time_looks > 0 && step->has_compared_set_time))
            node->flags |= INPUT_MTIME_COUNTS;
    }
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

static bool has_changed_child(const struct path_node *node) {
    for (const struct path_node *child = node->children; child; child = child->hh.next)
        if (child->changed_by_run)
            return true;
    return false;
}

static bool ownership_counts(const struct step_recorder *step, const struct path_node *node) {
    struct path_state first = node_first_state(node);
    if (first.error || is_replaceable(node))
        return false;
    return node->changed_by_run ||
           ((node->flags & INPUT_MODE_COUNTS) &&
            (state_is(first, S_IFDIR) || !step_is_system_path(step, node->path)));
}

static struct input input_of(const struct step_recorder *step, const struct path_node *node) {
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
    if (input.kind == INPUT_LISTING)
        input.digest = node->step.names;
    if ((input.kind == INPUT_LISTING || (input.flags & INPUT_MTIME_COUNTS)) &&
        has_changed_child(node))
        input.flags |= INPUT_IS_EDITED;
    if (node->step.time_looks > 0) {
        input.flags |= INPUT_ORDER_COUNTS;
        input.status = file_order_status(first.stamp->mtime_ns);
    }
    if (ownership_counts(step, node))
        ownership_require(&input,
                          node->changed_by_run ? node->step.ownership : ownership_of(node->path));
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
        *input = input_of(step, node);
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
    if (!set.inputs) {
        step_refuse(step, REASON_TOO_LARGE, NULL);
        return;
    }
    count_set_times(step, &tree);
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
