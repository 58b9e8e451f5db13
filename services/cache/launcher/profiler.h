/* Has a compiler profile itself, for `kiln build --profile`.
 *
 * The flag is added after the command's key is made, and only where it leaves every output as it
 * is. So the result is stored, and found, as that of the plain command. A trial run, once for each
 * compiler and build, tells whether it takes the flag. */
#pragma once

#include <stdint.h>

#include "services/cache/action/executable.h"
#include "services/cache/tools/command.h"

/* Zero is one that is off. */
struct profiler {
    bool is_on;
    struct executable tool; /* to run instead */
    char flag[PATH_MAX];
    /* What the tool touches for the profile's sake alone. Each may be empty. */
    char file[PATH_MAX];
    char library[PATH_MAX];

    /* Private. */
    char destination[PATH_MAX];
    const struct profile_rules *rules;
    bool unlocks;
};

/* Leaves it off unless the build has asked for profiles, and this command can give one. */
void profiler_start(struct profiler *profiler, const char *build_directory, uint64_t command_id,
                    const struct executable *tool, const struct command *command);
/* In the tool's process, before exec. */
void profiler_enter(const struct profiler *profiler);
/* After the tool has ended: hands the profile to the build, and turns it off. */
void profiler_finish(struct profiler *profiler);
