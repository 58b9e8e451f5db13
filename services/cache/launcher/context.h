/* The circumstances of a command: directory, environment, umask and standard streams. */
#pragma once

#include <limits.h>

#include "services/cache/action/executable.h"
#include "services/cache/action/protocol.h"
#include "services/cache/executor/stream.h"
#include "services/cache/launcher/standard_input.h"
#include "services/cache/tools/command.h"

struct context {
    char directory[PATH_MAX];
    mode_t umask;
    struct stream_context streams[STREAM_COUNT];
    bool streams_merged; /* stdout and stderr are one file, so the order of their text shows */
    bool prints_json;    /* as rustc does for cargo, in colour or not as its flags say */
    bool is_under_fakeroot;
    bool has_tight_limit; /* one at which a tool may fail */
    struct standard_input input;
    struct buffer command;
    struct buffer environment;
    struct query query; /* points into those two */
    uint8_t command_storage[2048];
    uint8_t environment_storage[8192];
};

/* Returns why the command cannot be cached in these circumstances, or REASON_NONE. */
enum reason context_build(const struct executable *tool, const struct command *command,
                          struct context *context);
void context_cleanup(struct context *context);
