/* One run of kiln-probe, from the choice of functions to the end of the log. */
#pragma once

#include <stdbool.h>

#include "libs/base/flags.h"

struct recording_options {
    const char *log_path;
    const char *binary_path;
    struct flag_list debug_dirs;
    struct flag_list globs;
    uint64_t buffer_bytes;
    bool wants_single_links;
    char **command; /* or else: */
    uint32_t process_id;
    uint32_t duration_secs; /* 0 for no limit */
};

/* Returns the command's status, 0 for a process, or a negative errno. Warns on stderr, and leaves
 * blocked the signals that would end it. */
int recording_run(const struct recording_options *options, struct error *err);
