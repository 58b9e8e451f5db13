/* What a launcher under `kiln build` writes to that build's log. Outside a build, each of these
 * does nothing. A log that cannot be written costs its report, and nothing else.
 *
 * The log is a file that launchers append to. So it needs no daemon, two builds cannot mix, and it
 * outlives SIGKILL. */
#pragma once

#include <sys/resource.h>

#include "libs/base/mask.h"
#include "services/cache/action/protocol.h"
#include "services/cache/launcher/checkout.h"
#include "services/cache/tools/description.h"

/* Set `directory`, which is NULL outside a build, and leave the rest zero. */
struct command_log {
    const char *directory;
    uint64_t id;
    int64_t start_unix_ns;
    struct description description;
    struct mask mask;
};

void command_log_start(struct command_log *command_log, const char *tool,
                       const struct command *command, struct checkout *checkout, int64_t start_ns);

void command_log_add_hit(const struct command_log *command_log, const struct delivery *delivery,
                         int exit_status);

/* A tool that ran. */
struct logged_run {
    const struct cause *cause;
    int wait_status;
    const struct rusage *usage;
    bool has_files; /* the daemon has logged them */
    bool was_profiled;
};
void command_log_add_run(const struct command_log *command_log, struct logged_run run);
