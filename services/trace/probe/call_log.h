/* Turns events into the log of probe_log.h, in which each thread's calls nest.
 *
 * A function has the same stack pointer at its entry and at its exits. That pairs them, and shows
 * which frames an exception or a longjmp has left. An exit whose entry was not seen, as after a
 * fork or on attaching, is left out. Calls that never end stay open. */
#pragma once

#include <stdio.h>

#include "libs/base/id_map.h"
#include "services/trace/probe/sites.h"

struct frame {
    uint64_t address;
    uint64_t stack_pointer;
    bool is_restarting;
};

typedef VECTOR(struct frame) call_stack;

/* Zero is one that is not open. AUTO(call_log) releases one. */
struct call_log {
    const struct plan *plan;
    FILE *file;
    VECTOR(call_stack) stacks;
    struct id_map stacks_by_thread;
    uint64_t lost_count; /* exits whose entries were lost, and in the end all lost events */
};

/* These return a negative errno. */
int call_log_open(struct call_log *log, const char *path, const struct binary *binary,
                  const struct plan *plan, uint32_t function_count);
/* An event_sink. */
int call_log_add(void *context, const struct event *event);
int call_log_finish(struct call_log *log, uint64_t lost_in_kernel);
void call_log_cleanup(struct call_log *log);
