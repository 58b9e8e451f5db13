/* ar and ranlib, of GNU binutils or LLVM, and gcc's wrappers for them. */
#include <unistd.h>

#include "libs/base/text.h"
#include "services/cache/tools/description.h"
#include "services/cache/tools/tool.h"

static const char *const questions[] = {"--version", "-V", "--help", "-h", NULL};

/* ar [-]LETTERS [POSITION] [COUNT] ARCHIVE MEMBER..., or ranlib ARCHIVE. */
static void parse(struct command *command, bool is_ranlib) {
    static const char *const with_value[] = {"--plugin", "--target", "--output", NULL};
    bool has_letters = is_ranlib;
    bool writes = is_ranlib;
    bool reads = false;
    const char *verbose = NULL;
    int to_skip = 0;
    for (char *const *at = command->arguments; *at && !command->output; at++) {
        if (text_after(*at, "--")) {
            at += at[1] && text_matches_any(*at, with_value);
        } else if (**at == '-' || !has_letters) {
            has_letters = true;
            writes |= strpbrk(*at, "rqdms") != NULL;
            reads |= strpbrk(*at, "tpxM") != NULL;
            verbose = strchr(*at, 'v') ? *at : verbose;
            to_skip += !!strpbrk(*at, "abi") + !!strchr(*at, 'N') + !!strchr(*at, 'l');
        } else if (to_skip-- == 0) {
            command->output = *at;
        }
    }
    char *const *arguments = command->arguments;
    if (*arguments && !arguments[1] && text_matches_any(*arguments, questions)) {
        command->is_question = true;
    } else if (!command->output || !writes || reads) {
        command->reason = REASON_NO_SOURCE;
    } else if (verbose && access(command->output, F_OK) == 0) {
        /* Only a second run shows what the tool does if its text cannot be written, and an edit
         * cannot be repeated. */
        command->reason = REASON_STANDARD_STREAM;
        command->culprit = verbose;
    }
}

static void parse_ar(struct command *command) {
    parse(command, false);
}

static void parse_ranlib(struct command *command) {
    parse(command, true);
}

/* The letter f cuts names short. */
static const char *find_path_flag(const struct command *command) {
    static const char *const long_flags[] = {"--plugin*", "--target*", "--format*", "--thin", NULL};
    bool has_letters = false;
    for (char *const *at = command->arguments; *at && !command->is_question; at++) {
        if (text_after(*at, "--")) {
            if (!text_matches_any(*at, long_flags))
                return *at;
            at += at[1] && !strchr(*at, '=') && strcmp(*at, "--thin") != 0;
        } else if (**at == '-' || (!has_letters && *at != command->output)) {
            has_letters = true;
            if ((*at)[strspn(*at, "-rqdmsabicuvDLNPST")])
                return *at;
        }
    }
    return NULL;
}

static void describe_archive(struct description *description, struct command_start *ret) {
    ret->action = ACTION_ARCHIVE;
}

static const char *const marks[] = {BINUTILS_MARK, "OVERVIEW: LLVM Archiver",
                                    "%s: Cannot find plugin", NULL};

const struct tool ar_tool = {
    .marks = marks,
    .command =
        &(const struct command_rules){
            .parse = parse_ar,
            .edits_output = true,
            .describe = describe_archive,
            .find_path_flag = find_path_flag,
        },
    .entry.catalogs = BINUTILS_CATALOGS,
};

const struct tool ranlib_tool = {
    .marks = marks,
    .command =
        &(const struct command_rules){
            .parse = parse_ranlib,
            .edits_output = true,
            .describe = describe_archive,
            .find_path_flag = find_path_flag,
        },
    .entry.catalogs = BINUTILS_CATALOGS,
};
