/* Finds what a build's report says of a command, from its command line and its outputs. */
#pragma once

#include "libs/build_log/files.h"
#include "services/cache/tools/command.h"
#include <limits.h>

struct description {
    const struct command *command;
    /* The command's, as absolute paths; or empty. */
    const char *source;
    const char *named_output;
    char output[PATH_MAX]; /* also where the command leaves its name to the tool; or empty */
    char crate[256];
    /* Of rustc, without their suffixes: DIRECTORY/NAME-HASH and DIRECTORY/libNAME-HASH. */
    char program_stem[PATH_MAX];
    char library_stem[PATH_MAX];
};

/* Before the tool runs. Fills in the action, the flags, and what names the command. */
void describe_command(struct description *description, struct command_start *ret);

/* After the tool has run, from `start_unix_ns` on. Fills in what the output tells. */
void describe_output(const struct description *description, int64_t start_unix_ns,
                     struct command_end *ret);

/* For a tool that was not observed: the files that its arguments and its depfile name. */
void describe_files(const struct description *description, struct buffer *inputs,
                    struct buffer *outputs);

/* Tries one, for an incremental rustc that has run. */
bool incremental_hard_links_fail(const struct description *description);
