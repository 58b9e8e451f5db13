/* A run as a whole: its start, its programs and its end. */
#include <fcntl.h>

#include "libs/base/time_id.h"
#include "services/cache/observer/recorder_parts.h"
#include "services/cache/observer/summary.h"

void recorder_refuse(struct recorder *recorder, enum reason reason) {
    recorder->reason = recorder->reason ?: reason;
}

bool recorder_is_refused(const struct recorder *recorder) {
    return recorder->reason;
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

/* A utility prints what it is told to open, and opens that without O_CLOEXEC. */
static bool is_trusted(const struct recorder *recorder, const char *path, enum access access) {
    enum role role = recorder_role(recorder);
    if (role == ROLE_TOOL)
        return !recorder->has_plugin || !path_tells_of_machine(path);
    return role != ROLE_UNKNOWN && access == ACCESS_READ && recorder->is_library_open;
}

/* gcc loads the time zone even to write a fixed epoch in UTC. Its agent reports any other time. */
static bool tells_only_fixed_time(const struct recorder *recorder) {
    return recorder->caller.thread->program == PROGRAM_GCC_COMPILER &&
           recorder->programs.unreported_count == 0 && getenv("SOURCE_DATE_EPOCH");
}

static void load_time_zone(struct recorder *recorder) {
    if (!tells_only_fixed_time(recorder)) {
        recorder_tell_time(recorder);
        return;
    }
    /* A zone's leap seconds apply to UTC too. The C library reads these where no agent sees it. */
    recorder_read_variable(recorder, "TZ");
    recorder_read_variable(recorder, "TZDIR");
}

bool recorder_resolve(struct recorder *recorder, struct named_path named, enum access access,
                      struct resolution *ret) {
    if (path_tells_time(named.path))
        load_time_zone(recorder);
    /* The files that are mapped include a macro's own library. */
    if (strcmp(named.path, "/proc/self/maps") == 0)
        recorder_read_own_link(recorder);
    if (recorder->rust.has_macros && recorder_is_in_rustc(recorder) &&
        path_tells_of_machine(named.path))
        recorder_refuse_for(recorder, REASON_SPECIAL_FILE, named.path);
    bool trusted = is_trusted(recorder, named.path, access);
    if (!named.path[0] || path_is_ignored(named.path, access, trusted) ||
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
    else if (!ret->node && !path_is_ignored(ret->virtual_path, access,
                                            is_trusted(recorder, ret->virtual_path, access)))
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
    recorder->caller.thread = &recorder->first_thread;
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
    libraries_cleanup(&recorder->libraries);
    buffer_cleanup(&recorder->variables);
    buffer_cleanup(&recorder->comparisons);
    id_map_cleanup(&recorder->opened);
    path_tree_cleanup(&recorder->tree);
    free(recorder);
}

void recorder_confirm(struct recorder *recorder, struct expectation expectation, int64_t result) {
    struct path_node *node = expectation.node;
    if ((expectation.kind == EXPECT_ABSENT && result != -ENOENT) ||
        (expectation.kind == EXPECT_QUIET_DIRECTORY &&
         !recorder_finds_unchanged(recorder, node->parent)))
        node->unstable = true;
    bool is_output = expectation.kind == EXPECT_OPENED || expectation.kind == EXPECT_RENAMED;
    if (expectation.kind != EXPECT_CHANGE && !is_output)
        return;
    if (result < 0)
        recorder_refuse_for(recorder, REASON_SIDE_EFFECT, node->path);
    if (node->made.pin_fd > 0)
        close(node->made.pin_fd);
    node->made.pin_fd = open(node->path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (is_output)
        recorder_watch(recorder, node, expectation.kind == EXPECT_RENAMED);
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

/* mold reports success from a parent process, while its child is still letting go of its memory. */
bool recorder_expects_straggler(const struct recorder *recorder) {
    return recorder->programs.has_mold && !recorder->programs.has_foreign;
}

/* A hit has the stamp of the stored run. gcov can tell that from a new one only if counts with that
 * stamp are still there. */
static void require_no_counts(struct recorder *recorder) {
    for (const struct path_node *node = recorder->tree.root; node; node = node->next) {
        char counts[PATH_MAX];
        if (!node->own || !text_ends_with(node->path, ".gcno") ||
            path_format(counts, "%.*sda", (int)strlen(node->path) - 2, node->path) < 0)
            continue;
        struct path_node *found = find_named(recorder, counts);
        if (!found || found->error == 0)
            recorder_refuse_for(recorder, REASON_TIME, counts);
        else
            path_node_need(found);
    }
}

static struct input_set describe_run(const struct recorder *recorder) {
    const struct programs *programs = &recorder->programs;
    struct input_set set = {
        .relevant = programs->conditions,
        .traits = programs->traits | (recorder->rust.has_macros ? TRAIT_MACROS : 0),
        .variables = (struct variable *)recorder->variables.data,
        .variable_count = (uint32_t)(recorder->variables.size / sizeof(struct variable)),
    };
    /* clang is its own front end. */
    bool only_links = (set.traits & TRAIT_LINKER) && !programs->has_foreign &&
                      (!recorder->options.source || (set.traits & TRAIT_RUST));
    if ((set.traits & TRAIT_CLANG) && !only_links)
        set.traits |= TRAIT_C;
    if (recorder->rust.walks_environment)
        set.relevant |= 1U << CONDITION_TERMINAL;
    if (programs->unreported_count > 0 || recorder->rust.walks_environment)
        set.relevant |= 1U << CONDITION_ENVIRONMENT;
    if (recorder->archive)
        set.relevant |= 1U << CONDITION_UMASK;
    return set;
}

enum reason recorder_finish(struct recorder *recorder, struct buffer *observation) {
    recorder->caller = (struct caller){.thread = &recorder->first_thread};
    if (!recorder->programs.has_tool)
        recorder_refuse(recorder, REASON_UNSUPPORTED_TOOL);
    /* With no agent, nothing shows what its macros ask for. */
    if (recorder->rust.has_macros && recorder->programs.unreported_rustc_count > 0)
        recorder_refuse_for(recorder, REASON_OPAQUE_CALL, "a procedural macro");
    AUTO(buffer) struct buffer comparisons = {0};
    recorder_encode_comparisons(recorder, &comparisons);
    const struct libraries *libraries = &recorder->libraries;
    if (rust_run_set_filters(&recorder->tree) < 0 || libraries->sought.failed ||
        libraries->preloaded.failed || comparisons.failed)
        recorder_refuse(recorder, REASON_TOO_LARGE);
    if (recorder->loader_cache)
        recorder->loader_cache->filter = (const char *)libraries->sought.data;
    if (recorder->programs.stamps_coverage)
        require_no_counts(recorder);
    recorder_mark_unread(recorder);
    struct summary_options options = {
        .source = recorder->source,
        .depfile = find_named(recorder, recorder->options.depfile),
        .set = describe_run(recorder),
        .is_toolchain_only = !recorder->programs.has_foreign && !recorder->rust.has_macros,
    };
    options.set.comparisons = buffer_span(&comparisons);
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
