/* Turns what a step does to paths into its inputs and its tree.
 *
 * A tool's recorder accepts only what compilers do. A step may do anything to files, so this one
 * goes by states, and not by the calls that lead to them:
 *
 * 1. A path's first state is what lstat says when the step first names it.
 * 2. While the path is still in that state, whatever a call can tell of it becomes an input: that
 *    it is there, its size, its content, its names, or its mtime against others'. What the step has
 *    made by itself is no input.
 * 3. To change a path is to learn whether it is there. The exception is a file that is written over
 *    unseen, so that an old output in its place costs no hit.
 * 4. At the end, each changed path whose state is not the first one goes into the tree.
 *
 * So from the same inputs the step would make the same calls, and come to the same states. The user
 * has declared that the clock, the host and chance play no part, and calls for those are not seen.
 *
 * Each file of this folder uses only those above it in this list:
 *
 *     time_use.c, writers.c, appenders.c
 *     recorder.c     the run, its refusal, and a path's first state
 *     reads.c        steps 1 and 2
 *     uses.c         how much of that a program learns, and of times
 *     changes.c      step 3
 *     tree_writer.c  step 4
 *     undo.c         the way back
 *     summary.c      the input set
 *     descriptors.c, stream_files.c, network.c
 *     nested.c       the accounts that launchers inside it give
 *     redirect.c     how it starts those
 *     calls.c        the table of system calls, and those on paths
 *     tracer.c       ptrace */
#pragma once

#include "services/cache/action/input_set.h"
#include "services/cache/observer/call.h"
#include "services/cache/observer/decoder_state.h"
#include "services/cache/observer/libraries.h"
#include "services/cache/observer/path_tree.h"
#include "services/cache/observer/step/appenders.h"
#include "services/cache/observer/step/options.h"
#include "services/cache/observer/step/time_use.h"
#include "services/cache/observer/step/writers.h"

/* A path that a call or a nested launcher is changing. */
struct announcement {
    pid_t author; /* the thread, or the launcher */
    struct path_node *node;
};

struct step_recorder {
    const struct recorder_options *options;
    struct decoder decoder; /* for its threads, and what they have done to themselves */
    struct thread *thread;  /* the caller */
    struct id_map
        processes; /* all that it has had: from the id to whether it has killed that one */
    pid_t first_process;
    struct stat streams[3]; /* the standard ones that it has started with */

    struct path_tree tree;
    struct path_node *directory;
    int64_t start_ns;
    unsigned conditions;
    uint32_t turn_count;
    struct time_uses time_uses;
    struct id_map set_times; /* that it has given to files: see step_note_set_time */
    bool has_compared_set_time;
    bool script_uses_status; /* see tools/configurers.h */
    struct writers writers;
    struct appenders appenders;

    /* The old content of the files that it has changed, one after the other. */
    int saved_fd;
    uint64_t saved_bytes;
    bool has_lasting_effects; /* that a second run would repeat, as on the network */
    bool is_irreversible;     /* as when it has taken input that a second run would lack */
    bool has_changed_linked_file;
    bool must_stop; /* see step_stop_first */

    VECTOR(struct announcement) announcements;
    uint64_t inner_rules; /* as in a result */
    int open_run_count;   /* of nested launchers */

    enum reason reason;
    const char *culprit;
};

/* `step` is zeroed. It lasts as long as the process. */
int step_recorder_init(struct step_recorder *step, const struct recorder_options *options);

/* The step cannot be cached. The first reason stands. `culprit` may be NULL. */
struct expectation step_refuse(struct step_recorder *step, enum reason reason, const char *culprit);

/* A call will not work as it does bare. That outweighs any earlier reason. */
struct expectation step_hinder(struct step_recorder *step, const char *culprit);

/* The call would make the step irreversible, and then a later hindrance would fail it. So if it has
 * done nothing yet, it is ended before the call, and runs again without being observed. */
void step_stop_first(struct step_recorder *step, enum reason reason, const char *culprit);

/* What lstat says of a path. */
struct path_state {
    int error;
    const struct stamp *stamp;
    const char *target;
};

struct path_state node_first_state(const struct path_node *node);
struct path_state node_state(const struct path_node *node);
bool node_is_in_first_state(const struct path_node *node);

/* Looks at a path that the step has just changed. */
void step_note_left_state(struct step_recorder *step, struct path_node *node);
/* Refuses the step if the node's state is another, as after a `make clean` by someone else. */
void step_check_left_state(struct step_recorder *step, const struct path_node *node);

static inline bool state_is(struct path_state state, mode_t type) {
    return state.error == 0 && (state.stamp->mode & S_IFMT) == type;
}

/* Whether it is the file to which the launcher passes the step's text on. */
bool step_is_stream_file(const struct step_recorder *step, const struct path_node *node);

/* Whether the path is a part of the installed system, and not of any project. */
bool step_is_system_path(const struct step_recorder *step, const char *path);
