/* A run as a whole: its start, its programs and its end. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "libs/base/text.h"
#include "services/cache/observer/recorder_parts.h"
#include "services/cache/observer/step_link.h"
#include "services/cache/observer/summary.h"
#include "services/cache/tools/markers.h"
#include "services/cache/tools/variables.h"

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
    if (r < 0)
        return r;
    r = path_tree_set_roots(&recorder->tree, &options->roots);
    if (r < 0)
        return r;
    path_searches_init(&recorder->searches, getenv("PATH"));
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
    path_searches_cleanup(&recorder->searches);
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

/* Compilers catch their own crashes, and go on to exit with a status. */
void recorder_take_signal(struct recorder *recorder, int signal_number) {
    recorder->saw_crash |= signal_number != SIGCHLD;
}

void recorder_process_ended(struct recorder *recorder, pid_t pid, int wait_status) {
    recorder->saw_crash |= !WIFEXITED(wait_status) || WEXITSTATUS(wait_status) > EXIT_FAILURE;
    for (struct path_node *node = recorder->tree.root; node; node = node->next) {
        if (node->changed_by_run && node->made.writer == pid && !node->made.is_final) {
            path_tree_look(&recorder->tree, node, false);
            node->made.is_final = node->error == 0;
        }
    }
}

bool recorder_saw_crash(const struct recorder *recorder) {
    return recorder->saw_crash;
}

bool recorder_saw_setuid(const struct recorder *recorder) {
    return recorder->saw_setuid;
}

bool recorder_reaches_stream(const struct recorder *recorder) {
    return recorder->reaches_stream;
}

bool recorder_expects_straggler(const struct recorder *recorder) {
    return recorder->programs.notes.has_straggler && !recorder->programs.has_other_program;
}

static void require_no_stale_files(struct recorder *recorder) {
    __auto_type name_stale_file = recorder->programs.notes.name_stale_file;
    for (const struct path_node *node = recorder->tree.root; node && name_stale_file;
         node = node->next) {
        char path[PATH_MAX];
        if (!node->changed_by_run || !name_stale_file(node->path, path))
            continue;
        struct path_node *found = find_named(recorder, path);
        if (!found || found->error == 0)
            recorder_refuse_for(recorder, REASON_TIME, path);
        else
            path_node_need(found);
    }
}

/* Any search begins in the first directory, so a look there of another kind may be one. */
static bool has_unknown_search(const struct recorder *recorder) {
    const char *directory = path_searches_first(&recorder->searches);
    char first[PATH_MAX];
    if (!directory || !realpath(directory, first))
        return false;
    for (const struct path_node *node = recorder->tree.root; node; node = node->next)
        if (node->needed && node->error && !node->changed_by_run &&
            strcmp(node->parent->path, first) == 0)
            return true;
    return false;
}

static void finish_environment(struct recorder *recorder) {
    if (!path_searches_are_known(&recorder->searches) || has_unknown_search(recorder))
        recorder_depend_on_variable(recorder, "PATH");
    /* A guest or a script may act on a file's owner, which fakeroot makes up. */
    if (recorder->host_run.has_guests)
        recorder_depend_on_variable(recorder, FAKEROOT_VARIABLE);
    if (recorder->has_fakeroot && (recorder->host_run.has_guests || recorder->has_plugin ||
                                   recorder->programs.has_other_program))
        recorder_refuse_for(recorder, REASON_SOCKET, "fakeroot");
    /* With no agent, only the open of a zone's file shows a time macro. musl has none for UTC. */
    const char *zone = getenv("TZ");
    if (recorder->programs.unreported_compiler_count > 0 && zone && !strchr(zone, '/'))
        recorder_refuse_for(recorder, REASON_TIME, "TZ");
    /* glibc may open none for these, and then nothing shows that the epoch became a date. */
    if (zone && getenv(EPOCH_VARIABLE) && text_matches_any(zone, WORDS("", ":")))
        recorder_depend_on_variable(recorder, "TZ");
}

/* The compiler does not say where a time macro was. This only explains, so a search will do. */
static void blame_time_macro(struct recorder *recorder) {
    if (recorder->reason != REASON_TIME || recorder->culprit)
        return;
    for (const struct path_node *node = recorder->tree.root; node; node = node->next) {
        if (node->read && path_node_is(node, S_IFREG) &&
            (markers_in_file(node->path) & MARKER_TIME)) {
            recorder->culprit = node->path;
            return;
        }
    }
}

static tool_set find_final_tools(const struct recorder *recorder) {
    const struct programs *programs = &recorder->programs;
    tool_set tools = programs->notes.tools;
    bool has_source = recorder->options.source || recorder->options.has_keyed_input;
    if (recorder->host_run.has_guests)
        tools |= TOOL_BIT(programs->host->guest_tool);
    FOR_EACH_TOOL(tool, programs->notes.tools) {
        if (tool->run.finish)
            tools |= tool->run.finish(tools, has_source, programs->has_other_program);
    }
    return tools;
}

static struct input_set describe_run(const struct recorder *recorder) {
    const struct programs *programs = &recorder->programs;
    struct input_set set = {
        .relevant = programs->conditions,
        .tools = find_final_tools(recorder),
        .variables = (struct variable *)recorder->variables.data,
        .variable_count = (uint32_t)(recorder->variables.size / sizeof(struct variable)),
    };
    if (recorder->host_run.walks_environment)
        set.relevant |= 1U << CONDITION_TERMINAL;
    if (programs->unreported_count > 0 || recorder->host_run.walks_environment)
        set.relevant |= 1U << CONDITION_ENVIRONMENT;
    if (recorder->archive)
        set.relevant |= 1U << CONDITION_UMASK;
    return set;
}

bool recorder_may_store_failure(const struct recorder *recorder) {
    /* Other code has its own reasons to fail, and its own words for them. */
    return !recorder->saw_crash && !recorder->archive && !recorder->host_run.has_guests &&
           !(describe_run(recorder).relevant & 1U << CONDITION_ENVIRONMENT);
}

enum reason recorder_finish(struct recorder *recorder, int wait_status,
                            struct buffer *observation) {
    recorder->caller = (struct caller){.thread = &recorder->first_thread};
    if (!recorder->programs.has_tool)
        recorder_refuse(recorder, REASON_UNSUPPORTED_TOOL);
    /* With no agent, nothing shows what its guests ask for. */
    if (recorder->host_run.has_guests && recorder->programs.unreported_host_count > 0)
        recorder_refuse_for(recorder, REASON_OPAQUE_CALL, recorder->programs.host->guest_name);
    finish_environment(recorder);
    blame_time_macro(recorder);
    AUTO(buffer) struct buffer searches = {0};
    path_searches_encode(&recorder->searches, &searches);
    AUTO(buffer) struct buffer comparisons = {0};
    recorder_encode_comparisons(recorder, &comparisons);
    const struct libraries *libraries = &recorder->libraries;
    if (host_run_set_filters(recorder->programs.host, &recorder->tree) < 0 ||
        libraries->sought.failed || libraries->preloaded.failed || comparisons.failed ||
        searches.failed)
        recorder_refuse(recorder, REASON_TOO_LARGE);
    if (recorder->loader_cache)
        recorder->loader_cache->filter = (const char *)libraries->sought.data;
    require_no_stale_files(recorder);
    recorder_mark_unread(recorder);
    struct summary_options options = {
        .source = recorder->source,
        .depfile = find_named(recorder, recorder->options.depfile),
        .set = describe_run(recorder),
        .exit_status = WEXITSTATUS(wait_status),
        .is_toolchain_only =
            !recorder->programs.has_other_program && !recorder->host_run.has_guests,
    };
    options.set.comparisons = buffer_span(&comparisons);
    options.set.searches = buffer_span(&searches);
    if (recorder->programs.names_time_macro && (options.set.relevant & 1U << CONDITION_ENVIRONMENT))
        recorder_refuse(recorder, REASON_TIME);
    const char *culprit = "";
    if (!recorder->reason || (step_link_is_open() && !recorder->is_unaccounted)) {
        enum reason reason = summary_encode(&recorder->tree, &options, observation, &culprit);
        recorder_refuse_for(recorder, reason, culprit);
    }
    return recorder->reason;
}
