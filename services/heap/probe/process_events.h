/* The forks, execs and mappings of code on this machine, as perf's side band tells them. By these a
 * stack can be walked after its process has ended, and nothing has to stop a process to look. */
#pragma once

#include <stdint.h>

#include "libs/base/error.h"
#include "libs/base/vector.h"

struct process_event {
    enum {
        PROCESS_EVENT_FORK,
        PROCESS_EVENT_EXEC,
        PROCESS_EVENT_MAP,
    } kind;
    int64_t time_ns; /* of CLOCK_MONOTONIC */
    uint32_t process_id;
    uint32_t parent_id;
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    char *path;
};

/* Zero is none. AUTO(process_events) releases them. */
struct process_events {
    VECTOR(struct side_band {
        int fd; /* readable when there is something to read */
        struct perf_event_mmap_page *page;
    })
    bands;           /* one for each processor */
    int64_t read_ns; /* all that happened before has been read */
    uint64_t lost_count;

    /* Private. */
    VECTOR(struct process_event) queue; /* the latest first */
};

int process_events_open(struct process_events *events, struct error *err);
void process_events_cleanup(struct process_events *events);

/* Visits those up to a time that have not been visited, in order. */
typedef void process_event_visitor(void *context, const struct process_event *event);
void process_events_visit(struct process_events *events, int64_t until_ns,
                          process_event_visitor *visit, void *context);

/* Visits the mappings of code that a process has now. */
int process_events_visit_mappings(uint32_t process_id, process_event_visitor *visit, void *context);
