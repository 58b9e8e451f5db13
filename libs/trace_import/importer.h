/* Sends recordings and their binaries to the trace service. */
#pragma once

#include "cli/trace/client.h"

/* What `import` and `record` take alike. */
struct import_settings {
    struct flag_list binaries;
    struct flag_list debug_dirs;
    struct flag_list labels;
    uint32_t max_events;
};
extern struct import_settings import_settings;
extern const struct flag import_flags[];

/* AUTO(import_order) releases one. */
struct import_order {
    VECTOR(struct import_file {
        const char *path;      /* "-" is standard input */
        int32_t binary_number; /* these and the flags below are as in ImportFile */
        uint64_t command_id;
    })
    files;
    /* Beside the user's. */
    VECTOR(struct named_binary {
        const char *path;
        const char *name;
    })
    binaries;
    bool is_recorder; /* as in binaries.h */
    bool is_unfiltered;
    bool starts_at_exec;
};
void import_order_cleanup(struct import_order *order);

/* Prints the warnings, and gives the last response, which the caller holds in an AUTO(rpc_message).
 */
int import_recordings(const struct options *options, const struct import_order *order,
                      TRACE(ImportResponse) **ret, struct error *err);
