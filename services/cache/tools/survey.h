/* What a build's report needs of a command, and its command line or its outputs tell. */
#pragma once

#include "libs/build_log/files.h"
#include "services/cache/tools/command.h"
#include <limits.h>

struct survey {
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
void survey_command(struct survey *survey, struct command_start *ret);

/* After the tool has run, from `start_unix_ns` on. Fills in what the output tells. */
void survey_output(const struct survey *survey, int64_t start_unix_ns, struct command_end *ret);

/* For a tool that was not observed: the files that its arguments and its depfile name. */
void survey_files(const struct survey *survey, struct buffer *inputs, struct buffer *outputs);

/* Tries one, for an incremental rustc that has run. */
bool survey_finds_hard_links_failing(const struct survey *survey);
