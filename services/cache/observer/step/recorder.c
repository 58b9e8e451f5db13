#include "services/cache/observer/step/recorder.h"

#include "libs/base/text.h"

int step_recorder_init(struct step_recorder *step, const struct recorder_options *options) {
    step->options = options;
    step->start_ns = options->disk->now_ns();
    step->saved_fd = -1;
    step->writers = NO_WRITERS;
    /* Any program may act on these. */
    step->conditions = 1U << CONDITION_UMASK | 1U << CONDITION_TERMINAL;
    if (!options->step->has_variable_list)
        step->conditions |= 1U << CONDITION_ENVIRONMENT;
    int r = path_tree_init(&step->tree, options->disk);
    if (r < 0)
        return r;
    struct resolution found;
    r = path_tree_resolve(&step->tree, step->tree.root, options->directory, true, &found);
    if (r < 0)
        return r;
    step->directory = found.node ?: step->tree.root;
    if (!found.node)
        step_refuse(step, REASON_SPECIAL_FILE, options->directory);
    path_node_need(step->directory);
    return 0;
}

struct expectation step_refuse(struct step_recorder *step, enum reason reason,
                               const char *culprit) {
    if (!step->reason) {
        step->reason = reason;
        step->culprit = culprit ? arena_strdup(&step->tree.arena, culprit) : NULL;
    }
    return NO_EXPECTATION;
}

struct expectation step_hinder(struct step_recorder *step, const char *culprit) {
    if (!MOVE_LEAVING(step->decoder.disturbed, true))
        step->reason = REASON_NONE;
    return step_refuse(step, REASON_CANNOT_OBSERVE, culprit);
}

void step_stop_first(struct step_recorder *step, enum reason reason, const char *culprit) {
    step->must_stop = !step->is_irreversible;
    step_refuse(step, reason, culprit);
}

struct path_state node_state(const struct path_node *node) {
    return (struct path_state){node->error, &node->stamp, node->target};
}

struct path_state node_first_state(const struct path_node *node) {
    if (!node->changed_by_run)
        return node_state(node);
    return (struct path_state){node->before.error, &node->before.stamp, node->step.target};
}

/* A path counts as changed from before the call, which may yet fail, or leave a file as it is. */
bool node_is_in_first_state(const struct path_node *node) {
    if (!node->changed_by_run)
        return true;
    if (node->error || node->before.error)
        return node->error && node->before.error;
    if (S_ISDIR(node->stamp.mode))
        return stamp_same_file(&node->stamp, &node->before.stamp) &&
               node->stamp.mode == node->before.stamp.mode;
    return stamp_equal(&node->stamp, &node->before.stamp);
}

void step_note_left_state(struct step_recorder *step, struct path_node *node) {
    path_tree_look(&step->tree, node, false);
    if (!node->step.turn || node->step.left.is_present != (node->error == 0))
        node->step.turn = ++step->turn_count;
    node->step.left =
        (typeof(node->step.left)){true, node->error == 0, node->stamp.inode, node->stamp.mode};
}

/* The step may have changed the mode under another name. */
static bool has_other_names(const struct path_node *node) {
    struct stat status;
    return lstat(node->path, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink > 1;
}

void step_check_left_state(struct step_recorder *step, const struct path_node *node) {
    const __auto_type left = &node->step.left;
    bool is_as_left = node->error ? !left->is_present
                                  : left->is_present && left->inode == node->stamp.inode &&
                                        (left->mode == node->stamp.mode || has_other_names(node));
    if (left->is_known && !is_as_left)
        step_refuse(step, REASON_OUTPUT_CHANGED, node->path);
}

bool step_is_stream_file(const struct step_recorder *step, const struct path_node *node) {
    const struct real_stream *streams = step->options->step->streams;
    struct stamp stamps[] = {stamp_from_stat(&streams[0].status),
                             stamp_from_stat(&streams[1].status)};
    return path_node_is(node, S_IFREG) &&
           (stamp_same_file(&node->stamp, &stamps[0]) || stamp_same_file(&node->stamp, &stamps[1]));
}

bool step_is_system_path(const struct step_recorder *step, const char *path) {
    static const char *const system[] = {
        "/bin/*",          "/sbin/*",
        "/lib*",           "/etc/*",
        "/usr/bin/*",      "/usr/sbin/*",
        "/usr/lib*",       "/usr/share/*",
        "/usr/include/*",  "/usr/local/bin/*",
        "/usr/local/lib*", "/usr/local/share/*",
        "/nix/store/*",    NULL,
    };
    bool is_own = step->directory != step->tree.root && path_below(path, step->directory->path);
    return !is_own && text_matches_any(path, system);
}
