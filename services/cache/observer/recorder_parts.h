/* What the files of the recorder share. Each uses only those above it in this list:
 *
 *     recorder_refusal.c    why a run cannot be cached
 *     recorder_queries.c    variables, the clock, chance and the host
 *     recorder_paths.c      from a path to its node, and the run's dependence on that
 *     recorder_status.c     what stat tells
 *     recorder_changes.c    writes, which make the outputs
 *     recorder_programs.c   programs, libraries and plugins
 *     recorder_reads.c      looks, opens and listings, which make the inputs
 *     recorder_run.c        the run's start and end */
#pragma once

#include "libs/base/id_map.h"
#include "services/cache/observer/host_run.h"
#include "services/cache/observer/ignored.h"
#include "services/cache/observer/libraries.h"
#include "services/cache/observer/path_searches.h"
#include "services/cache/observer/programs.h"
#include "services/cache/observer/recorder.h"
#include "services/cache/tools/lookup.h"

struct recorder {
    struct recorder_options options;
    struct path_tree tree;
    struct path_node *directory;
    struct path_node *source;
    struct path_node *archive;
    struct path_node *just_opened; /* for the first time, by the latest open */
    struct path_node *loader_cache;
    struct caller caller;
    struct thread first_thread;
    struct path_node *examined_before; /* by the caller's previous call */
    bool is_library_open;              /* the call is an open such as a library makes for itself */
    struct programs programs;
    struct libraries libraries;
    struct path_searches searches;
    struct buffer comparisons; /* of recorder_status.c */
    struct buffer variables;   /* struct variable */
    struct id_map opened;      /* by a C compiler: from a file's inode to whether it was read */
    struct host_run host_run;
    int64_t start_ns;
    enum reason reason;
    const char *culprit;
    bool is_unaccounted; /* it has a reason that a step around it cannot put up with */
    bool saw_setuid;
    bool reaches_stream;
    bool saw_crash; /* a signal, or a status that no plain error has */
    bool has_plugin;
    bool has_fakeroot; /* its library, which talks to its daemon */
    bool unknown_code_can_ask;
};

static inline enum role recorder_role(const struct recorder *recorder) {
    if (recorder->caller.is_loader)
        return ROLE_TOOL;
    return recorder->caller.is_guest ? ROLE_UNKNOWN : recorder->caller.thread->role;
}

/* The rules for the caller, of which a program that is no tool has none. */
static inline const struct run_rules *recorder_caller_rules(const struct recorder *recorder) {
    static const struct run_rules none;
    const struct tool *tool = recorder->caller.thread->tool;
    return tool ? &tool->run : &none;
}

static inline bool recorder_caller_is_host(const struct recorder *recorder) {
    return recorder_caller_rules(recorder)->host;
}

/* A host's linker comes last, so until then whatever happens is the host's doing. */
static inline bool recorder_is_in_host(const struct recorder *recorder) {
    return recorder->programs.host && !recorder->programs.has_linker;
}

/* A linker may open or move its old output on the way to replacing it, and uses none of it. */
static inline bool recorder_is_in_linker(const struct recorder *recorder) {
    return recorder->programs.has_linker && !recorder->programs.has_other_program;
}

struct expectation recorder_refuse_for(struct recorder *recorder, enum reason reason,
                                       const char *path);

/* Whether or not a program has asked for it. */
void recorder_depend_on_variable(struct recorder *recorder, const char *name);

/* Returns false if there is nothing more to record: the path is ignored, or the run is refused. */
bool recorder_resolve(struct recorder *recorder, struct named_path named, enum access access,
                      struct resolution *ret);

/* Whether the path still names the file that `node` describes, untouched. */
bool recorder_finds_unchanged(const struct recorder *recorder, const struct path_node *node);

/* The run has learnt what is at `node`. */
struct expectation recorder_depend_on(const struct recorder *recorder, struct path_node *node);

/* Resolves a path that the caller only looks at. Returns NULL if there is nothing to record. */
struct path_node *recorder_look_at(struct recorder *recorder, pid_t pid, struct named_path path,
                                   bool reads_link);

void resolution_note_spelling(const struct resolution *found);

/* A host looks at libraries that it never opens, which may or may not have been written yet. */
bool recorder_is_unopened_library(const struct recorder *recorder, const struct path_node *node);

/* Returns whether the run gets to read a file that it did not make. */
bool recorder_mark_read(struct recorder *recorder, const struct resolution *found);

/* A tool has had all that stat says of `node`. */
void recorder_note_tools_stat(struct recorder *recorder, struct path_node *node);

/* Whether the run has made temporary files of `scratch_prefix` (tool.h) in the directory. */
bool recorder_has_scratch_in(const struct recorder *recorder, const struct path_node *directory);

/* The two sorts of open. */
struct expectation recorder_read_node(struct recorder *recorder, const struct resolution *found);
struct expectation recorder_write_node(struct recorder *recorder, pid_t pid,
                                       const struct resolution *found, int flags, mode_t mode);

/* The tool is held just after the call that made `node` an output. */
void recorder_watch(struct recorder *recorder, const struct path_node *node, bool is_renamed);

/* An open by the loader, of `path`. */
struct expectation recorder_load(struct recorder *recorder, const char *path,
                                 const struct resolution *found);

/* Appends them as file_status.h has them. */
void recorder_encode_comparisons(const struct recorder *recorder, struct buffer *out);

/* At the end: marks the files whose mtimes a C compiler may have compared. */
void recorder_mark_unread(struct recorder *recorder);
