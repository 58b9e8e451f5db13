/* rustdoc, which has rustc inside.
 *
 * All crates that are documented into one directory share its index. Each run takes a lock, reads
 * the index, removes it and writes it anew, so its result depends on which runs came before it.
 * Only the first run in a directory can come again, and only that one is cached. */
#include <unistd.h>

#include "libs/base/text.h"
#include "services/cache/tools/rust/command.h"
#include "services/cache/tools/rustc.h"

#define LOCK_NAME ".lock"

static bool would_merge_index(const struct command *command) {
    const char *directory = command_value_of_any(command, WORDS("-o", "--out-dir", "--output"));
    const char *format = command_value_of_any(command, WORDS("--output-format"));
    char lock[PATH_MAX];
    return strcmp(format ?: "html", "html") == 0 &&
           (path_format(lock, "%s/" LOCK_NAME, directory ?: "doc") < 0 || access(lock, F_OK) == 0);
}

static void parse(struct command *command) {
    for (char *const *at = NULL; !command->source && (at = command_next_operand(command, at));)
        if (text_ends_with(*at, ".rs"))
            command->source = *at;
    command->is_question = !command_next_operand(command, NULL);
    if (command->source && would_merge_index(command))
        command->reason = REASON_SIDE_EFFECT;
}

static enum reason refuse_argument(const char *previous, const char *argument) {
    /* It runs the examples, and tells how long they took. */
    if (strcmp(argument, "--test") == 0)
        return REASON_SELF_PROFILE;
    return rustc_command.refuse_argument(previous, argument);
}

/* It tries to read each part of the index before it makes that. */
static bool is_new_part_of_index(const char *path) {
    return text_ends_with(path, ".js") && access(path, F_OK) < 0;
}

const struct tool rustdoc_tool = {
    .marks = rustc_marks,
    .has_common_name = true,
    .brings = TOOL_BIT(TOOL_RUSTC),
    .command =
        &(const struct command_rules){
            .parse = parse,
            .refuse_argument = refuse_argument,
            .has_lines_in_response_files = true,
            .width_flag = "--diagnostic-width=",
            .json_flag = "--error-format=json",
            .uses_controlling_terminal = true,
        },
    .run.agent = AGENT_HOST,
    .run.host = &rustc_host,
    .run.sizes_thread_stacks = true,
    .run.edits = is_new_part_of_index,
    .run.lock_name = LOCK_NAME,
    .entry.catalogs = NO_CATALOGS,
    .relocation.leaks_through_command = path_leak_in_any_run,
};
