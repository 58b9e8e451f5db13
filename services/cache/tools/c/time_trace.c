#include "services/cache/tools/c/time_trace.h"

#include <unistd.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "services/cache/tools/c/sources.h"

#define FLAG "-ftime-trace"

/* Where the flag would show in an output, draw a warning, or write more than one file. */
/* clang-format off */
static const char *const unfit_flags[] = {
    "--", "-frecord-*", "-grecord-*", "-gcodeview*", "-fembed-bitcode*", "-v", "-###", "-MJ*",
    "-save-temps*", "--save-temps*", "-fsyntax-only", "--analyze", "-S", "-arch", "--offload*",
    "--cuda*", "-fopenmp-targets*", "assembler*", "-xassembler*", "-gen-cdb*",
    NULL,
};
/* clang-format on */

static bool suits(const struct command *command, bool *ret_unlocks) {
    *ret_unlocks = false;
    if (arguments_match_any(command->arguments, unfit_flags) ||
        !arguments_match_any(command->arguments, WORDS("-c")) || command->preprocesses ||
        text_matches_any(path_extension(command->source), WORDS(".s", ".S", ".sx", ".pcm")))
        return false;
    size_t source_count = 0;
    for (char *const *at = command->arguments; *at; at++)
        source_count += **at != '-' && (*at == command->source || c_is_source(*at));
    return command->output || source_count == 1;
}

static bool writes_trace(const struct profile_trial *trial, const char *flag) {
    char object[PATH_MAX], trace[PATH_MAX];
    if (path_format(object, "%s.o", trial->stem) < 0 ||
        path_format(trace, "%s.json", trial->stem) < 0)
        return false;
    AUTO(buffer) struct buffer text = {0};
    return trial->run(trial, WORDS(flag, "-xc", "-c", "/dev/null", "-o", object), false, &text) &&
           text.size == 0 && access(trace, F_OK) == 0;
}

/* clang before 16 takes no path. */
static enum profile_way find_way(const struct profile_trial *trial) {
    char flag[PATH_MAX];
    if (!writes_trace(trial, FLAG) || path_format(flag, FLAG "=%s.json", trial->stem) < 0)
        return PROFILE_NONE;
    return writes_trace(trial, flag) ? PROFILE_AT_PATH : PROFILE_BESIDE;
}

static bool name_file_beside(const struct command *command, char *ret) {
    const char *object = command->output ?: path_basename(command->source);
    const char *suffix = strrchr(path_basename(object), '.') ?: object + strlen(object);
    return !text_after(object, "/dev/") && strcmp(suffix, ".json") != 0 &&
           path_format(ret, "%.*s.json", (int)(suffix - object), object) == 0;
}

const struct profile_rules time_trace_profile = {
    .flag = FLAG,
    .suits = suits,
    .find_way = find_way,
    .name_file_beside = name_file_beside,
};
