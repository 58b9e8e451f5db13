/* The commands of `kiln`. Each group of them has a file, and a table. */
#pragma once

#include <stdbool.h>

#include "libs/base/flags.h"
#include "libs/client/services.h"

struct options {
    struct services services;
    bool json;
    char *const *operands; /* ends in NULL */
};

/* A table ends with a row of zeros. */
struct command {
    const char *name; /* its words, separated by single spaces */
    const char *summary;
    bool reports; /* takes --json */
    /* Returns a negative errno, or the exit status: 1 for a failure that it has reported. */
    int (*run)(const struct options *options, struct error *err);
    /* For --help: how it is called, and examples. A command without it takes no operands. */
    const char *usage;
    const struct flag *flags; /* its own, or NULL */
};

extern const struct command archive_commands[];
extern const struct command audit_commands[];
extern const struct command build_commands[];
extern const struct command cache_commands[];
extern const struct command doctor_commands[];
extern const struct command gateway_commands[];
extern const struct command gpu_blob_commands[];
extern const struct command gpu_commands[];
extern const struct command gpu_run_commands[];
extern const struct command heap_commands[];
extern const struct command heap_query_commands[];
extern const struct command heap_run_commands[];
extern const struct command run_commands[];
extern const struct command service_commands[];
extern const struct command store_commands[];
extern const struct command symbolize_commands[];
extern const struct command trace_build_commands[];
extern const struct command trace_commands[];
extern const struct command trace_event_commands[];
extern const struct command trace_profile_commands[];
extern const struct command trace_summary_commands[];
extern const struct command trace_record_commands[];
extern const struct command why_commands[];
