/* What a run learns from stat: see action/file_status.h.
 *
 * `test A -nt B` is two calls of stat in a row, so any two such calls of a shell count as a
 * comparison. But bash also makes them on its own account, of directories whose times change at
 * every build: of "." before it searches PATH, and of each directory on the way before a chdir.
 * Those comparisons are taken back once the next call shows what they were. */
#include "libs/base/text.h"
#include "services/cache/action/file_status.h"
#include "services/cache/observer/recorder_parts.h"

struct comparison {
    const struct path_node *first;
    const struct path_node *second;
    struct stamp stamps[2];
    pid_t pid; /* 0 once it has been taken back */
};

static void count_status(struct path_node *node, unsigned flags) {
    if ((node->flags & flags) == flags)
        return;
    node->flags |= flags;
    node->status = file_status_of(node->path, node->flags);
}

static size_t comparison_count(const struct recorder *recorder) {
    return recorder->comparisons.size / sizeof(struct comparison);
}

/* The times of a file that the run has made are the clock, unless it has set them. Such a file is
 * NULL in a comparison. */
static void compare(struct recorder *recorder, const struct path_node *first,
                    const struct path_node *second) {
    if (first->made.times_set || second->made.times_set)
        recorder_refuse_for(recorder, REASON_TIME, first->path);
    struct comparison comparison = {first->changed_by_run ? NULL : first,
                                    second->changed_by_run ? NULL : second,
                                    {first->stamp, second->stamp},
                                    recorder->caller.thread->pid};
    if (comparison.first != comparison.second)
        buffer_append(&recorder->comparisons, &comparison, sizeof(comparison));
}

static void discard_series(struct recorder *recorder) {
    const struct thread *thread = recorder->caller.thread;
    struct comparison *comparisons = (void *)recorder->comparisons.data;
    for (size_t i = thread->stat_series_start; i < comparison_count(recorder); i++)
        if (comparisons[i].pid == thread->pid)
            comparisons[i].pid = 0;
}

static bool begins_search(const char *path) {
    const char *directories = getenv("PATH") ?: "";
    size_t length = strcspn(directories, ":");
    return length > 0 && strncmp(path, directories, length) == 0 &&
           path_basename(path) == path + length + 1;
}

static void add_to_series(struct recorder *recorder, struct path_node *node, const char *path) {
    struct thread *thread = recorder->caller.thread;
    const struct path_node *before = recorder->examined_before;
    enum stat_series stat_series = before ? thread->stat_series : SERIES_NONE;
    size_t start = comparison_count(recorder);
    if (before && node->error == 0)
        compare(recorder, before, node);
    if (stat_series == SERIES_PATH_SEARCH && begins_search(path))
        discard_series(recorder);
    thread->just_examined = node->error ? NULL : node;
    if (stat_series == SERIES_CHDIR_WALK && node->parent == before)
        return;
    thread->stat_series_start = start;
    if (strcmp(path, ".") == 0)
        thread->stat_series = SERIES_PATH_SEARCH;
    else if (node->parent == recorder->tree.root)
        thread->stat_series = SERIES_CHDIR_WALK;
    else
        thread->stat_series = SERIES_NONE;
}

void recorder_note_tools_stat(struct recorder *recorder, struct path_node *node) {
    const struct run_rules *rules = recorder_caller_rules(recorder);
    if (node->changed_by_run || !path_node_is(node, S_IFREG))
        return;
    if (rules->copies_modes)
        count_status(node, INPUT_OWNER_COUNTS);
    /* Only a source's mtime is of use to a debugger. */
    if (rules->records_mtimes && !file_is_compiled(node->path))
        node->flags |= INPUT_MTIME_COUNTS;
}

/* The caller has had all that stat says of `node`, which it calls `path`. */
static void examine_node(struct recorder *recorder, struct path_node *node, const char *path) {
    enum role role = recorder_role(recorder);
    const struct thread *thread = recorder->caller.thread;
    if (role == ROLE_TOOL)
        recorder_note_tools_stat(recorder, node);
    if (role == ROLE_TOOL || thread->is_starting_shell ||
        (thread->is_for_lto && role != ROLE_UNKNOWN))
        return;
    if (role == ROLE_UNKNOWN && node->changed_by_run && node->error == 0)
        recorder_refuse_for(recorder, REASON_TIME, node->path);
    if (!node->changed_by_run && node->error == 0)
        count_status(node, INPUT_OWNER_COUNTS | (role == ROLE_UNKNOWN ? INPUT_STAMP_COUNTS : 0));
    if (role != ROLE_UNKNOWN)
        add_to_series(recorder, node, path);
}

struct expectation recorder_examine(struct recorder *recorder, struct named_path path) {
    /* Its link may be read, but the status behind it is that of a file that is named nowhere. */
    if (path.follow && text_after(path.path, "/proc/self/fd/") &&
        recorder_role(recorder) != ROLE_TOOL)
        return recorder_refuse_for(recorder, REASON_SPECIAL_FILE, path.path);
    struct path_node *node = recorder_look_at(recorder, recorder->caller.thread->pid, path, false);
    if (!node)
        return NO_EXPECTATION;
    examine_node(recorder, node, path.path);
    return recorder_depend_on(recorder, node);
}

void recorder_change_directory(struct recorder *recorder) {
    if (recorder->examined_before && recorder->caller.thread->stat_series == SERIES_CHDIR_WALK)
        discard_series(recorder);
}

bool recorder_heeds_descriptors(const struct recorder *recorder) {
    return recorder_role(recorder) != ROLE_TOOL;
}

void recorder_examine_descriptor(struct recorder *recorder, const char *path, enum asker asker) {
    /* Its open has been judged already, under the name that the caller gave it. */
    if (text_after(path, "/proc/") || text_after(path, "/sys/"))
        return;
    /* Both look only for the size of a buffer. */
    if (asker == ASKER_C_LIBRARY && !recorder->unknown_code_can_ask)
        return;
    if (asker == ASKER_STATX && recorder->caller.is_guest &&
        !host_run_can_stat_descriptor(recorder->programs.host, &recorder->tree))
        return;
    /* Only files that are given by name are compared. */
    recorder->examined_before = NULL;
    recorder_examine(recorder, (struct named_path){.path = path});
    recorder->caller.thread->just_examined = NULL;
}

static const char *path_of(const struct path_node *node) {
    return node ? node->path : "";
}

void recorder_encode_comparisons(const struct recorder *recorder, struct buffer *out) {
    const struct comparison *comparisons = (const void *)recorder->comparisons.data;
    out->failed |= recorder->comparisons.failed;
    for (size_t i = 0; i < comparison_count(recorder); i++)
        if (comparisons[i].pid)
            file_status_compare(path_of(comparisons[i].first), &comparisons[i].stamps[0],
                                path_of(comparisons[i].second), &comparisons[i].stamps[1], out);
}
