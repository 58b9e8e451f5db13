/* The forks, execs and mappings of code on this machine, as perf's side band tells them. By these a
 * stack can be walked after its process has ended, and nothing has to stop a process to look. */
#pragma once

#include <stdint.h>

#include "libs/base/error.h"
#include "libs/base/vector.h"

struct happening {
    enum {
        HAPPENING_FORK,
        HAPPENING_EXEC,
        HAPPENING_MAP,
    } kind;
    int64_t time_ns; /* of CLOCK_MONOTONIC */
    uint32_t process_id;
    uint32_t parent_id;
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    char *path;
};

/* Zero is none. AUTO(happenings) releases them. */
struct happenings {
    VECTOR(struct side_band {
        int fd; /* readable when there is something to read */
        struct perf_event_mmap_page *page;
    })
    bands;           /* one for each processor */
    int64_t read_ns; /* all that happened before has been read */
    uint64_t lost_count;

    /* Private. */
    VECTOR(struct happening) queue; /* the latest first */
};

int happenings_open(struct happenings *happenings, struct error *err);
void happenings_cleanup(struct happenings *happenings);

/* Visits those up to a time that have not been visited, in order. */
typedef void happening_visitor(void *context, const struct happening *happening);
void happenings_visit(struct happenings *happenings, int64_t until_ns, happening_visitor *visit,
                      void *context);

/* Visits the mappings of code that a process has now. */
int happenings_visit_mappings(uint32_t process_id, happening_visitor *visit, void *context);
