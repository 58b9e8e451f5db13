/* The ways to record. Each has a file of its own. */
#pragma once

#include "libs/trace_record/plan.h"

struct method {
    /* Before the command runs: adds arguments and variables. */
    int (*prepare)(struct plan *plan, struct error *err);
    /* Afterwards: completes the batch. Returns -ESRCH if the user's command never ran. */
    int (*collect)(struct plan *plan, struct error *err);
};

extern const struct method xray_method;
extern const struct method perf_method;
extern const struct method ebpf_method;

/* Whether the file is a program that is built for XRay. */
bool has_xray_map(const char *path);
