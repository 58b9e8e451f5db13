/* Runs an action, and returns what was observed.
 *
 * The launcher asks an executor for each miss that it may store. Wherever the tool runs, the caller
 * sees the same:
 *
 * 1. The outputs are in their places, and the tool's text has gone to the caller's stdout and
 *    stderr.
 * 2. A signal that the caller got meanwhile has reached the tool.
 * 3. The execution holds the exit status, a copy of the text, and the observation.
 *
 * An executor stores nothing. The daemon checks the observation against the files on this machine
 * before it makes an entry of it. */
#pragma once

#include <sys/resource.h>

#include "libs/base/cleanup.h"
#include "services/cache/action/executable.h"
#include "services/cache/action/input_set.h"
#include "services/cache/action/reason.h"
#include "services/cache/action/result.h"
#include "services/cache/executor/signals.h"
#include "services/cache/executor/stream.h"

struct recorder_options;

/* A command to run in the caller's directory and environment. It borrows all that it points to. */
struct executor_action {
    const struct executable *tool;
    const struct recorder_options *recording; /* how to observe it: see observer/recorder.h */
    const struct stream_context *streams;     /* the caller's stdout and stderr */
    bool has_merged_streams; /* they are one file, so the order of the text shows */
    bool is_muted; /* its text is kept back for the caller to write, as far as it can be kept */
    const struct signal_state *signals; /* what signals_hold has saved */
    /* Called in the tool's own process, to add the variables of a profile. For an unobserved run it
     * may do the exec by itself. May be NULL. */
    void (*before_exec)(const void *context);
    const void *context;
};

/* What became of the tool's text for stdout or stderr. */
struct stream_outcome {
    struct buffer text;
    /* How much of it was handed to the stream. Once stdout has failed, the rest of stderr's text is
     * held back, for the caller to write if the tool does not run again. */
    size_t passed_bytes;
    int error; /* of the write that failed, or 0 */
};

/* AUTO(execution) releases one. */
struct execution {
    int wait_status;
    struct rusage usage;
    enum reason reason;          /* why it is not to be stored */
    enum reason observer_reason; /* which that one may have taken the place of */
    char culprit[1024];
    bool has_crashed;         /* one of its processes, as for want of memory */
    bool retry_bare;          /* it failed, and observing it may be why */
    bool has_lasting_effects; /* of a step: taking its files back does not undo all */
    bool is_repeatable; /* it changed nothing but its outputs, and the text passed on is known */
    uint64_t wall_ns;
    uint64_t held_ns;          /* for how long the observer held its processes stopped */
    struct buffer observation; /* an input set, then a result without artifacts */
    struct stream_outcome streams[STREAM_COUNT]; /* merged streams are both in the last one */
};

static inline void execution_cleanup(struct execution *execution) {
    buffer_cleanup(&execution->observation);
    for (int i = 0; i < STREAM_COUNT; i++)
        buffer_cleanup(&execution->streams[i].text);
}

/* Gives the result in its observation, whose paths point there. `outputs` has room for MAX_OUTPUTS.
 * Returns false if there is none. */
static inline bool execution_decode_result(const struct execution *execution,
                                           struct output *outputs, struct result *ret) {
    AUTO(arena) struct arena arena = {0};
    struct input_set inputs;
    struct cursor in = cursor_over(buffer_span(&execution->observation));
    input_set_decode(&in, &arena, &inputs);
    result_decode(&in, outputs, ret);
    return !in.failed;
}

struct executor {
    /* Call it with signals held, and with a zeroed execution, which needs its cleanup either way.
     * Returns a negative errno only if the tool has not run. */
    int (*run)(const struct executor *executor, const struct executor_action *action,
               struct execution *execution);
};
