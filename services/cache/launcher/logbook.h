/* What a launcher under `kiln build` writes to that build's log. Outside a build, each of these
 * does nothing. A log that cannot be written costs its report, and nothing else. */
#pragma once

#include <sys/resource.h>

#include "libs/base/mask.h"
#include "services/cache/action/protocol.h"
#include "services/cache/launcher/survey.h"

/* Set `directory`, which is NULL outside a build, and leave the rest zero. */
struct logbook {
    const char *directory;
    uint64_t id;
    int64_t start_unix_ns;
    struct survey survey;
    struct mask mask;
};

void logbook_start(struct logbook *logbook, const char *tool, const struct command *command,
                   struct checkout *checkout, int64_t start_ns);

void logbook_add_hit(const struct logbook *logbook, const struct delivery *delivery);

/* A tool that ran. */
struct ending {
    const struct cause *cause;
    int wait_status;
    const struct rusage *usage;
    bool has_files; /* the daemon has logged them */
    bool was_profiled;
};
void logbook_add_run(const struct logbook *logbook, struct ending ending);
