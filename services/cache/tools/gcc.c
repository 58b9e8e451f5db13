/* gcc: its driver, its compilers for C and its kin, and the programs that those run. */
#include "services/cache/tools/gcc.h"

#include <stdlib.h>

#include "libs/base/text.h"
#include "services/cache/tools/c/command.h"
#include "services/cache/tools/c/marks.h"
#include "services/cache/tools/c/time_trace.h"
#include "services/cache/tools/tool.h"

/* The driver checks all flags before it starts a compiler. Specs can make flags out of paths. */
static bool has_refused_flag(const struct finished_run *run) {
    if (span_contains(run->command, "specs") || span_contains(run->command, "-B"))
        return false;
    for (int i = 0; i < STREAM_COUNT; i++)
        if (span_contains(run->streams[i], "error: unrecognized command-line option") ||
            span_contains(run->streams[i], "error: unrecognized argument "))
            return true;
    return false;
}

const struct tool gcc_tool = {
    .marks = WORDS(GCC_DRIVER_MARK),
    .namesakes = TOOL_BIT(TOOL_CLANG),
    .command = &c_driver_command,
    .profile = &time_trace_profile,
    .run.agent = AGENT_COMPILER,
    .entry.catalogs = GCC_CATALOGS,
    .entry.has_refused_flag = has_refused_flag,
};

/* --- The compilers. */

/* From .../gcc/TARGET/VERSION/cc1. */
static long gcc_version_of(const char *image) {
    char directory[PATH_MAX];
    path_format(directory, "%s", image);
    path_go_up(directory);
    return strtol(path_basename(directory), NULL, 10);
}

/* A hit has the stamp of the stored run. gcov can tell that from a new one only if counts with that
 * stamp are still there. */
static bool name_counts(const char *output, char *ret) {
    return text_ends_with(output, ".gcno") &&
           path_format(ret, "%.*sda", (int)strlen(output) - 2, output) == 0;
}

/* gcc stamps its notes for coverage with the time, unless it is given a seed. */
static bool stamps_coverage(char *const *arguments) {
    return arguments_match_any(arguments, WORDS("-fprofile-arcs", "-fprofile-generate*",
                                                "-ftest-coverage", "-coverage", "--coverage")) &&
           !arguments_match_any(arguments, WORDS("-frandom-seed=*"));
}

void gcc_start_compiler(const char *image, char *const *arguments, struct run_notes *notes) {
    if (gcc_version_of(image) < 12)
        notes->tools |= TOOL_BIT(TOOL_OLD_CC1);
    if (arguments_match_any(arguments, WORDS("-fmodule*")))
        notes->tools |= TOOL_BIT(TOOL_GCC_MODULES);
    if (!stamps_coverage(arguments))
        return;
    notes->name_stale_file = name_counts;
    /* Before gcc 12, a program starts its counts anew if they have another stamp than its own. A
     * hit would have it add to them, wherever they are. */
    if (tool_set_has(notes->tools, TOOL_OLD_CC1) && !notes->reason)
        notes->reason = REASON_TIME;
}

/* gcc calls a system header by its real path where that is shorter than the way to it. */
static bool leaks_through_length(struct path_review *review, const struct input_set *seen) {
    const struct relocation *relocation = review->relocation;
    FOR_EACH_RELOCATED(root, relocation->to) {
        unsigned uses = root->uses | seen->roots.items[root - relocation->to.items].uses;
        if ((uses & ROOT_IN_SOURCE_PATH) &&
            ((uses & ROOT_RESOLVED) || !(root->uses & ROOT_IN_SOURCE_PATH)))
            return path_leak_found(review->cause,
                                   "gcc names a system header by the length of its path", "", "");
    }
    return false;
}

const struct tool cc1_tool = {
    .marks = WORDS(GCC_COMPILER_MARKS),
    .brings = TOOL_BIT(TOOL_C_FRONT_END),
    .run.agent = AGENT_COMPILER,
    .run.counts_by_name = true,
    .run.resolves_system_headers = true,
    .run.has_preprocessor = true,
    .run.has_large_heap = true,
    .run.loads_zone_for_epoch = true,
    .run.start = gcc_start_compiler,
    .entry.catalogs = GCC_CATALOGS,
    /* It names the files "<built-in>" and "<command-line>" in the user's language. */
    .entry.translates_outputs = true,
    .relocation.leaks_in_observation = leaks_through_length,
};

static bool is_split_debug_info(const char *name, int fd) {
    return text_ends_with(name, ".dwo");
}

/* Before version 12, or of an unknown version. */
const struct tool old_cc1_tool = {
    .relocation.output_has_hash_of_path = is_split_debug_info,
};

/* --- The steps of a link. */

const struct tool gcc_helper_tool = {
    .marks = WORDS("collect2 version", GCC_COMPILER_MARKS),
    .run.is_helper = true,
    .entry.catalogs = WORDS("gcc"),
};

const struct tool lto_wrapper_tool = {
    .marks = WORDS("-fltrans-output-list="),
    .run.is_helper = true,
    .run.runs_lto_jobs = true,
    .entry.catalogs = GCC_CATALOGS,
    .entry.translates_outputs = true,
};
