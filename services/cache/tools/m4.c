/* GNU m4 [OPTION...] [FILE...]
 *
 * It has no macro for the time, the host or a variable. syscmd and esyscmd start a shell, which
 * then counts as any script does. mkstemp leaves a file with a random name, which no run that is
 * stored may do. */
#include <sys/stat.h>
#include <unistd.h>

#include "libs/base/text.h"
#include "services/cache/tools/tool.h"

/* A pipe's writer may be waiting for an answer, so the launcher must not wait for its end. */
static bool has_file_for_input(void) {
    struct stat status;
    return fstat(STDIN_FILENO, &status) == 0 && S_ISREG(status.st_mode);
}

static void parse(struct command *command) {
    char *const *source = command_next_operand(command, NULL);
    command->is_question = command_is_only(command, WORDS("--version", "--help"));
    command->output = command_value_of_any(command, WORDS("-F", "--freeze-state"));
    if (source)
        command->source = *source;
    else if (!command->is_question && has_file_for_input())
        command->input_stream = "-";
    else if (!command->is_question)
        command->reason = REASON_STANDARD_STREAM;
}

/* It appends to a debug file, so autoconf's many runs go unobserved. In the traditional mode,
 * maketemp gives the process's id. */
static enum reason refuse_argument(const char *previous, const char *argument) {
    bool is_traditional =
        argument[0] == '-' && argument[1 + strspn(argument + 1, "EPQegis")] == 'G';
    return is_traditional || text_matches_any(argument, WORDS("--debugfile*", "--error-output*",
                                                              "-o*", "--tradi*"))
               ? REASON_SIDE_EFFECT
               : REASON_NONE;
}

const struct tool m4_tool = {
    .marks = WORDS("GNU M4"),
    .has_common_name = true,
    .command =
        &(const struct command_rules){
            .parse = parse,
            .options_with_value =
                WORDS("-D", "-U", "-I", "-F", "-R", "-t", "-l", "-L", "-H", "--define",
                      "--undefine", "--include", "--freeze-state", "--reload-state", "--trace"),
            .refuse_argument = refuse_argument,
        },
    .run.prints_files = true,
    .relocation.leaks_through_command = path_leak_in_any_run,
};
