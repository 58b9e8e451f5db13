/* The process that watches a tool and its descendants.
 *
 * It is the tool's sibling: the launcher stays the tool's parent, and can exit when the tool does,
 * while the observer goes on answering any descendant that lives longer. It stops a process with
 * ptrace rather than with seccomp's user notification, under which a signal makes calls fail that
 * otherwise never do. */
#pragma once

#include "services/cache/observer/filter.h"
#include "services/cache/observer/recorder.h"

/* What the observer writes to its pipe after the tool has exited. The observation follows, up to
 * the end of the stream. */
struct observer_report {
    enum reason reason;
    char culprit[1024];     /* the path that goes with it, or empty */
    bool may_store_failure; /* see recorder.h */
    bool disturbed;         /* if the tool failed, observing it may be why */
    bool still_busy;        /* the observer stays for descendants of the tool */
    uint64_t held_ns;       /* for how long the observer held processes stopped */
};

struct observer {
    pid_t pid;
    int tool_fd;   /* for observer_submit */
    int report_fd; /* for the launcher */
    struct inherited inherited;
};

/* Forks the observer. Then fork the tool, close `tool_fd`, and read `report_fd`. */
int observer_start(struct observer *observer, const struct recorder_options *options);

/* In the tool's process, just before exec. If this machine does not allow observation, the tool
 * runs as it would bare, and the report says so. */
void observer_submit(const struct observer *observer);
