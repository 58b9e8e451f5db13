/* A run as a whole: its start, its programs and its end. */
#include <fcntl.h>

#include "libs/base/time_id.h"
#include "services/cache/common/program.h"
#include "services/cache/observer/recorder_parts.h"
#include "services/cache/observer/summary.h"

void recorder_refuse(struct recorder *recorder, enum reason reason) {
    recorder->reason = recorder->reason ?: reason;
}

struct expectation recorder_refuse_for(struct recorder *recorder, enum reason reason,
                                       const char *path) {
    if (!recorder->reason)
        recorder->culprit = arena_strdup(&recorder->tree.arena, path);
    recorder_refuse(recorder, reason);
    return NO_EXPECTATION;
}

static bool is_for_profile(const struct recorder_options *options, const char *path,
                           enum access access) {
    const char *rest = options->profile_flag ? text_after(path, options->profile_path) : NULL;
    const char *ledger =
        options->heap && options->heap->session ? text_after(path, options->heap->session) : NULL;
    return (ledger && (!*ledger || (*ledger == '/' && time_id_is_valid(ledger + 1)))) ||
           (rest && strchr("/", *rest) && access != ACCESS_READ) ||
           (options->profile_flag && strcmp(path, options->profile_library) == 0);
}

bool recorder_resolve(struct recorder *recorder, struct named_path named, enum access access,
                      struct resolution *ret) {
    recorder->has_read_time_zone |= path_tells_time(named.path);
    if (recorder->rust.has_macros && recorder_is_in_rustc(recorder) &&
        path_tells_of_machine(named.path))
        recorder_refuse_for(recorder, REASON_SPECIAL_FILE, named.path);
    if (!named.path[0] || path_is_ignored(named.path, access) ||
        is_for_profile(&recorder->options, named.path, access))
        return false;
    struct path_tree *tree = &recorder->tree;
    ret->node = recorder->directory;
    int r = 0;
    if (named.base && named.path[0] != '/')
        r = path_tree_resolve(tree, tree->root, named.base, true, ret);
    else
        named.base = NULL;
    if (r >= 0 && ret->node)
        r = path_tree_resolve(tree, ret->node, named.path, named.follow, ret);
    else if (r >= 0)
        r = path_format(ret->virtual_path, "%s/%s", named.base, named.path);

    if (r < 0)
        recorder_refuse(recorder, REASON_TOO_LARGE);
    else if (!ret->node && !path_is_ignored(ret->virtual_path, access))
        recorder_refuse_for(recorder, REASON_SPECIAL_FILE, ret->virtual_path);
    return r >= 0 && ret->node;
}

static struct path_node *find_named(struct recorder *recorder, const char *path) {
    struct resolution found;
    struct named_path named = {NULL, path, true};
    return path && recorder_resolve(recorder, named, ACCESS_LOOK, &found) && found.complete
               ? found.node
               : NULL;
}

int recorder_new(const struct recorder_options *options, struct recorder **ret) {
    AUTO(recorder) struct recorder *recorder = calloc(1, sizeof(*recorder));
    if (!recorder)
        return -ENOMEM;
    recorder->options = *options;
    recorder->programs.profile_flag = options->profile_flag;
    recorder->start_ns = options->disk->now_ns();
    int r = path_tree_init(&recorder->tree, options->disk);
    if (r < 0 || (r = path_tree_set_roots(&recorder->tree, &options->roots)) < 0)
        return r;
    recorder->directory = recorder->tree.root;
    struct resolution found;
    if (recorder_resolve(recorder, (struct named_path){NULL, options->directory, true}, ACCESS_READ,
                         &found))
        recorder->directory = found.node;
    path_node_need(recorder->directory);
    recorder->source = find_named(recorder, options->source);
    recorder->archive = find_named(recorder, options->archive);
    *ret = MOVE(recorder);
    return 0;
}

void recorder_free(struct recorder *recorder) {
    if (!recorder)
        return;
    rust_run_cleanup(&recorder->rust);
    path_tree_cleanup(&recorder->tree);
    free(recorder);
}

void recorder_confirm(struct recorder *recorder, struct expectation expectation, int64_t result) {
    struct path_node *node = expectation.node;
    if ((expectation.kind == EXPECT_ABSENT && result != -ENOENT) ||
        (expectation.kind == EXPECT_QUIET_DIRECTORY &&
         !recorder_finds_unchanged(recorder, node->parent)))
        node->unstable = true;
    if (expectation.kind != EXPECT_CHANGE)
        return;
    if (result < 0)
        recorder_refuse_for(recorder, REASON_SIDE_EFFECT, node->path);
    if (node->made.pin_fd > 0)
        close(node->made.pin_fd);
    node->made.pin_fd = open(node->path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
}

enum agent recorder_program_started(struct recorder *recorder, const char *image,
                                    struct span arguments) {
    /* Most often this was just recorded; not so an interpreter that binfmt_misc chose. */
    recorder_execute(recorder, (struct named_path){NULL, image, true});
    enum agent agent = programs_add(&recorder->programs, image, arguments);
    recorder_refuse(recorder, recorder->programs.reason);
    if (program_of(image) == PROGRAM_RUSTC &&
        rust_run_add_search_paths(&recorder->tree, recorder->directory, arguments) < 0)
        recorder_refuse(recorder, REASON_TOO_LARGE);
    return agent && !recorder->saw_setuid && program_uses_glibc(image) ? agent : AGENT_NONE;
}

void recorder_process_ended(struct recorder *recorder, pid_t pid) {
    for (struct path_node *node = recorder->tree.root; node; node = node->next) {
        if (node->own && node->made.writer == pid && !node->made.sealed) {
            path_tree_look(&recorder->tree, node, false);
            node->made.sealed = node->error == 0;
        }
    }
}

bool recorder_saw_setuid(const struct recorder *recorder) {
    return recorder->saw_setuid;
}

void recorder_hear_from_agent(struct recorder *recorder) {
    recorder->programs.unreported_count--;
}

bool recorder_has_macros(const struct recorder *recorder) {
    return recorder->rust.has_macros;
}

bool recorder_read_variable(struct recorder *recorder, const char *name) {
    if (rust_run_add_variable(&recorder->rust, &recorder->tree.arena, name) < 0)
        recorder_refuse(recorder, REASON_TOO_LARGE);
    size_t unused;
    return roots_find(&recorder->tree.roots, span_of_text(getenv(name) ?: ""), &unused);
}

static bool is_macros_code(const struct recorder *recorder, const char *caller) {
    for (const struct path_node *node = recorder->tree.root; node; node = node->next)
        if (node->is_macro && strcmp(node->path, caller) == 0)
            return true;
    return false;
}

void recorder_learn_path(struct recorder *recorder, const char *caller) {
    for (size_t i = 0; i < recorder->tree.roots.count && is_macros_code(recorder, caller); i++)
        recorder->tree.roots.items[i].uses |= ROOT_KNOWN_TO_MACRO;
}

void recorder_read_clock(struct recorder *recorder, const char *caller) {
    if (is_macros_code(recorder, caller))
        recorder_refuse_for(recorder, REASON_TIME, caller);
}

/* mold reports success from a parent process, while its child is still letting go of its memory. */
bool recorder_expects_straggler(const struct recorder *recorder) {
    return recorder->programs.has_mold && !recorder->programs.has_foreign;
}

/* gcc notes the time in a module, for people who look into it. */
static bool has_written_gcc_module(const struct recorder *recorder) {
    for (const struct path_node *node = recorder->tree.root; node; node = node->next)
        if (node->own && recorder->programs.has_gcc_modules && text_ends_with(node->path, ".gcm"))
            return true;
    return false;
}

static struct input_set describe_run(const struct recorder *recorder) {
    const struct programs *programs = &recorder->programs;
    struct input_set set = {
        .relevant = programs->conditions,
        .traits = programs->traits | (recorder->rust.has_macros ? TRAIT_MACROS : 0),
        .variables = (struct variable *)recorder->rust.variables.data,
        .variable_count = (uint32_t)(recorder->rust.variables.size / sizeof(struct variable)),
    };
    /* clang is its own front end. */
    bool only_links = (set.traits & TRAIT_LINKER) && !programs->has_foreign &&
                      (!recorder->options.source || (set.traits & TRAIT_RUST));
    if ((set.traits & TRAIT_CLANG) && !only_links)
        set.traits |= TRAIT_C;
    if (programs->unreported_count > 0 || recorder->rust.walks_environment)
        set.relevant |= 1U << CONDITION_ENVIRONMENT;
    if (recorder->archive)
        set.relevant |= 1U << CONDITION_UMASK;
    return set;
}

enum reason recorder_finish(struct recorder *recorder, struct buffer *observation) {
    if (recorder->has_read_time_zone && !has_written_gcc_module(recorder))
        recorder_refuse(recorder, REASON_TIME);
    if (!recorder->programs.has_tool)
        recorder_refuse(recorder, REASON_UNSUPPORTED_TOOL);
    if (rust_run_set_filters(&recorder->tree) < 0)
        recorder_refuse(recorder, REASON_TOO_LARGE);
    struct summary_options options = {
        .source = recorder->source,
        .depfile = find_named(recorder, recorder->options.depfile),
        .set = describe_run(recorder),
        .is_toolchain_only = !recorder->programs.has_foreign && !recorder->rust.has_macros,
    };
    const char *culprit = "";
    if (!recorder->reason) {
        enum reason reason = summary_encode(&recorder->tree, &options, observation, &culprit);
        recorder_refuse_for(recorder, reason, culprit);
    }
    return recorder->reason;
}

const char *recorder_culprit(const struct recorder *recorder) {
    return recorder->culprit ?: "";
}
