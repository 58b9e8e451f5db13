/* Runs the tool as the launcher's child, observed and with its text captured. */
#pragma once

#include <sys/resource.h>

#include "services/cache/launcher/capture.h"
#include "services/cache/launcher/heap_offer.h"
#include "services/cache/launcher/profiler.h"
#include "services/cache/launcher/signals.h"
#include "services/cache/observer/observer.h"

struct run {
    int wait_status;
    struct rusage usage;
    enum reason reason; /* why it is not to be stored */
    char culprit[1024];
    bool retry_bare;    /* it failed, and observing it may be why */
    bool is_repeatable; /* it changed nothing but its outputs, and the text passed on is known */
    uint64_t wall_ns;
    uint64_t held_ns;
    struct buffer observation;
    struct capture captures[STREAM_COUNT];
    bool has_merged_streams; /* both are in the last capture */
};

/* Call it with signals held. If it fails, the tool has not run. Clean `run` up either way. */
int run_tool(const struct executable *tool, const struct profiler *profiler,
             const struct context *context, const struct recorder_options *options,
             const struct signal_state *signals, struct run *run);
void run_cleanup(struct run *run);

/* The same with no observer and no capture. It gives only the status and the usage. */
int run_tool_unobserved(const struct executable *tool, const struct profiler *profiler,
                        const struct heap_offer *heap, const struct signal_state *signals,
                        struct run *run);

/* What became of the text for stdout or stderr. */
struct stream_fate {
    struct span text;
    int error; /* or 0 if all of it was written */
};

/* The same for a second run, after one whose streams fared so: see rerun.h. */
int run_tool_again(const struct executable *tool, const struct heap_offer *heap,
                   const struct context *context, const struct stream_fate *streams,
                   const struct signal_state *signals, struct run *run);
