#include "services/cache/observer/step/nested.h"

#include <fcntl.h>

#include "libs/base/text.h"
#include "services/cache/action/path_search.h"
#include "services/cache/action/protocol.h"
#include "services/cache/observer/call.h"
#include "services/cache/observer/step/changes.h"
#include "services/cache/observer/step/stream_files.h"
#include "services/cache/observer/step/uses.h"
#include "services/cache/observer/step_link.h"
#include "services/cache/observer/tracee.h"

/* The path had no links when the launcher walked it, whatever is there by now. */
static struct path_node *find_node(struct step_recorder *step, const char *path) {
    char copy[PATH_MAX];
    struct path_node *node = path_format(copy, "%s", path) == 0 ? step->tree.root : NULL;
    for (char *rest = copy + 1, *name; node && (name = strsep(&rest, "/"));)
        node = path_tree_child(&step->tree, node, name);
    if (!node)
        step_refuse(step, REASON_TOO_LARGE, NULL);
    return node;
}

/* --- Inputs. */

static bool is_first_state(const struct input *input, struct path_state first) {
    switch (input->kind) {
    case INPUT_ABSENT:
        return first.error == -ENOENT || first.error == -ENOTDIR;
    case INPUT_DENIED:
        return first.error == -EACCES;
    case INPUT_DIRECTORY:
    case INPUT_LISTING:
        return state_is(first, S_IFDIR);
    case INPUT_SYMLINK:
        return state_is(first, S_IFLNK) && strcmp(first.target, input->target) == 0;
    case INPUT_PRESENT:
        return !first.error && first.stamp->mode == input->stamp.mode;
    case INPUT_PROBED:
        return !first.error && first.stamp->mode == input->stamp.mode &&
               first.stamp->size == input->stamp.size;
    default:
        return !first.error && stamp_equal(first.stamp, &input->stamp);
    }
}

static void add_blind_write(struct path_node *node, mode_t mode) {
    node->step.blind_mode = node->step.blind_mode ?: mode;
}

static void add_flags(struct path_node *node, unsigned flags) {
    node->flags |= flags & (INPUT_MTIME_COUNTS | INPUT_MODE_COUNTS);
    node->flags |= flags & INPUT_OWNER_COUNTS ? INPUT_MODE_COUNTS : 0;
    if ((flags & INPUT_STAMP_COUNTS) && state_is(node_first_state(node), S_IFREG))
        node->flags |= INPUT_MTIME_COUNTS;
    if (flags & INPUT_ORDER_COUNTS) {
        node->step.time_looks++;
        node->step.is_compared = true;
    }
}

static void add_input(struct step_recorder *step, const struct input *input,
                      struct path_node *node) {
    if (input->kind == INPUT_REPLACEABLE) {
        add_blind_write(node, input->stamp.mode);
        return;
    }
    if (input->kind == INPUT_LISTING)
        step_list(step, node);
    if (!is_first_state(input, node_first_state(node))) {
        if (!node->changed_by_run)
            step_refuse(step, REASON_INPUT_CHANGED, node->path);
        if (input->flags & (INPUT_ORDER_COUNTS | INPUT_MTIME_COUNTS))
            step_compare_own_file(step, node);
        return;
    }
    enum knowledge knowledge = KNOWS_PRESENCE;
    if (input->kind == INPUT_PROBED || (input->flags & (INPUT_MTIME_COUNTS | INPUT_STAMP_COUNTS)))
        knowledge = KNOWS_SIZE;
    if (input->kind == INPUT_FILE || input->kind == INPUT_LOADER_CACHE)
        knowledge = KNOWS_CONTENT;
    if (input->kind == INPUT_FILE && (input->flags & INPUT_IS_EDITED))
        node->before.digest = input->digest;
    step_learn_first_state(step, node, knowledge);
    add_flags(node, input->flags);
}

/* A script that a tool has run may have compared the times of two files. */
static void add_comparisons(struct step_recorder *step, struct span comparisons) {
    for (struct cursor in = cursor_over(comparisons); !cursor_is_done(&in) && !in.failed;) {
        for (int i = 0; i < 2; i++) {
            const char *path = cursor_string(&in);
            struct path_node *node = *path && path[1] ? find_node(step, path) : NULL;
            if (node && node->step.is_measured && !step_is_system_path(step, path))
                add_flags(node, INPUT_ORDER_COUNTS);
        }
        cursor_number(&in);
    }
}

static void add_inputs(struct step_recorder *step, const struct input_set *set,
                       struct arena *arena) {
    struct path_node **nodes = arena_new_array(arena, set->count, sizeof(struct path_node *));
    for (uint32_t i = 0; i < set->count && !step->reason; i++) {
        const struct input *input = &set->inputs[i];
        if (nodes)
            nodes[i] =
                i ? path_tree_child(&step->tree, nodes[input->parent], path_basename(input->path))
                  : step->tree.root;
        if (!nodes || !nodes[i])
            step_refuse(step, REASON_TOO_LARGE, NULL);
        else
            add_input(step, input, nodes[i]);
    }
    add_comparisons(step, set->comparisons);
    step->conditions |= set->relevant & 1U << CONDITION_PROCESSOR;
}

static void take_account(struct step_recorder *step, struct cursor *in) {
    static struct output outputs[MAX_OUTPUTS];
    AUTO(arena) struct arena arena = {0};
    struct input_set set = {0};
    struct result result = {0};
    mode_t mask = (mode_t)cursor_number(in);
    input_set_decode(in, &arena, &set);
    result_decode(in, outputs, &result);
    add_inputs(step, &set, &arena);
    step->inner_rules |= result.inner_rules;
    for (const struct output *output = outputs; output < outputs + result.output_count; output++) {
        if (!output_has_artifact(output) || (output->flags & OUTPUT_EDITED))
            continue;
        struct path_node *node = find_node(step, output->path);
        if (node)
            add_blind_write(node, S_IFREG | (output->mode &
                                             (output->flags & OUTPUT_EXACT_MODE ? 07777 : ~mask)));
    }
}

static void add_search(struct step_recorder *step, const char *value, const char *name) {
    char base[PATH_MAX];
    if (!read_link(proc_path_of(step->thread->pid, AT_FDCWD).text, base))
        step_refuse(step, REASON_OPAQUE_CALL, NULL);
    for (const char *rest = value; rest && !step->reason;) {
        struct span directory = path_search_next_directory(&rest);
        char path[PATH_MAX];
        path_format(path, "%.*s/%s", (int)directory.size ?: 1,
                    directory.size ? (const char *)directory.data : ".", name);
        struct path_node *node =
            step_resolve(step, (struct named_path){base, path, true}, ACCESS_LOOK);
        if (node)
            step_learn(step, node, KNOWS_PRESENCE);
    }
}

static void take_searches(struct step_recorder *step, struct cursor *in) {
    const char *value = cursor_string(in);
    struct span names = cursor_sized(in);
    for (const char *name = NULL; (name = strings_next(names, name));)
        add_search(step, value, name);
}

/* --- Changes. */

static void take_announcement(struct step_recorder *step, const char *path) {
    struct path_node *node = *path == '/' ? find_node(step, path) : NULL;
    if (!node)
        return;
    step_begin_change(step, node);
    if (path_node_is(node, S_IFREG))
        writers_forget(&step->writers, node->path);
}

/* --- Messages. */

static void greet(struct step_recorder *step, struct step_message *message) {
    AUTO(buffer) struct buffer answer = {0};
    struct span settings = step->options->step->settings;
    buffer_put_string(&answer, MOVE(step->thread->step.program) ?: "");
    buffer_append(&answer, settings.data, settings.size);
    bool fits =
        !answer.failed && answer.size <= message->answer_size &&
        tracee_write(step->thread->pid, (uintptr_t)message->answer, answer.data, answer.size);
    message->answer_size = fits ? answer.size : 0;
}

static void describe_stream(struct step_recorder *step, int fd, struct step_message *message) {
    struct real_stream stream;
    if (message->answer_size == sizeof(stream) && step_find_stream_file(step, fd, &stream))
        tracee_write(step->thread->pid, (uintptr_t)message->answer, &stream, sizeof(stream));
}

static void give_up(struct step_recorder *step, struct cursor *in) {
    enum reason reason = (enum reason)cursor_number_below(in, REASON_COUNT);
    const char *culprit = cursor_string(in);
    step_refuse(step, reason ?: REASON_TOO_LARGE, culprit);
    step->is_irreversible |= reason == REASON_SPECIAL_FILE ||
                             (reason == REASON_STANDARD_STREAM && step_has_inherited_input(step));
    step->has_lasting_effects |= reason == REASON_SOCKET || reason == REASON_OTHER_PROCESS;
}

static void take_body(struct step_recorder *step, struct step_message *message, struct cursor *in) {
    switch (message->kind) {
    case STEP_GREETING:
        greet(step, message);
        break;
    case STEP_SEARCHED:
        take_searches(step, in);
        break;
    case STEP_USES_INPUT:
        step_use_descriptor(step, STDIN_FILENO);
        break;
    case STEP_EXAMINE_STREAM:
        describe_stream(step, (int)cursor_number(in), message);
        break;
    case STEP_RUN_BEGINS:
        step->open_run_count++;
        break;
    case STEP_WILL_CHANGE:
        take_announcement(step, cursor_string(in));
        break;
    case STEP_HAS_WRITTEN:
        writers_watch(&step->writers, cursor_string(in), 0);
        break;
    case STEP_ACCOUNT:
        take_account(step, in);
        break;
    case STEP_GIVE_UP:
        give_up(step, in);
        break;
    case STEP_RUN_ENDS:
        step_end_changes(step);
        step->open_run_count--;
        break;
    default:
        break;
    }
}

bool step_take_message(struct step_recorder *step, uint64_t address) {
    pid_t pid = step->thread->pid;
    struct step_message message;
    /* Another installation's launcher passes the filter unseen, and may speak otherwise. */
    if (!step->thread->step.launcher || !tracee_read(pid, address, &message, sizeof(message))) {
        step_refuse(step, REASON_OPAQUE_CALL, "another kiln-cc");
        return false;
    }
    AUTO(buffer) struct buffer body = {0};
    size_t size = message.body.size;
    void *room = size > 0 && size <= MAX_FRAME_BYTES ? buffer_reserve(&body, size) : NULL;
    if (room && tracee_read(pid, (uintptr_t)message.body.data, room, size))
        body.size = size;
    struct cursor in = cursor_over(buffer_span(&body));
    take_body(step, &message, &in);
    if (!cursor_is_done(&in))
        step_refuse(step, REASON_TOO_LARGE, NULL);
    message.was_heard = true;
    tracee_write(pid, address, &message, sizeof(message));
    return message.kind == STEP_LEAVE;
}
