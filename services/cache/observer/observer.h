/* The process that watches a tool and its descendants.
 *
 * It is the tool's sibling: the launcher stays the tool's parent, and can exit when the tool does,
 * while the observer goes on answering any descendant that lives longer. It stops a process with
 * ptrace rather than with seccomp's user notification, under which a signal makes calls fail that
 * otherwise never do. */
#pragma once

#include <signal.h>

#include "services/cache/observer/filter.h"
#include "services/cache/observer/recorder.h"

/* What the observer writes to its pipe after the tool has exited. The observation follows, up to
 * the end of the stream. */
struct observer_report {
    enum reason reason;
    char culprit[1024];       /* the path that goes with it, or empty */
    bool may_store_failure;   /* see recorder.h */
    bool saw_crash;           /* the same */
    bool disturbed;           /* if the tool failed, observing it may be why */
    bool was_stopped;         /* the observer has ended a step, which is to run again */
    bool has_lasting_effects; /* see step/recorder.h */
    bool still_busy;          /* the observer does not exit at once */
    uint64_t held_ns;         /* for how long the observer held processes stopped */
};

enum {
    SYSCALL_STOP = SIGTRAP | 0x80,
};

/* A tool (tracer.h) and a step (step/tracer.h) are observed in ways of their own. */
struct observer_kind {
    /* The filter has the inherited descriptors so far. */
    void (*make_filter)(const struct recorder_options *options, struct filter *filter);
    unsigned trace_options; /* beyond those for system calls, new processes and programs */
    /* In the observer's process, once that is the tool's tracer. It sends the report, and returns
     * when no process is left. If it returns with none sent, the tool is killed. */
    void (*trace)(const struct recorder_options *options, const struct filter *filter, pid_t tool,
                  int report_fd);
};

/* Closes `fd`. */
void observer_send_report(int fd, const struct observer_report *report, struct span observation);

struct observer {
    pid_t pid;
    int tool_fd;   /* for observer_submit */
    int report_fd; /* for the launcher */
    struct filter filter;
};

/* Forks the observer. Then fork the tool, close `tool_fd`, and read `report_fd`. */
int observer_start(struct observer *observer, const struct observer_kind *kind,
                   const struct recorder_options *options);

/* In the tool's process, just before exec. If this machine does not allow observation, the tool
 * runs as it would bare, and the report says so. */
void observer_submit(const struct observer *observer);
