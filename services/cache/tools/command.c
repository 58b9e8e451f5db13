#include "services/cache/tools/command.h"

#include <string.h>

#include "libs/base/text.h"
#include "services/cache/tools/names.h"

void command_cleanup(struct command *command) {
    arena_cleanup(&command->arena);
}

size_t command_count_names(char *const *argv) {
    static const char *const other_modes[] = {"-cc1*", "--driver-mode=*", NULL};
    size_t count = 0;
    for (size_t i = 0; argv[i]; i++) {
        bool may_be_name = i < 2 && argv[i][0] != '-';
        bool is_name = may_be_name && (tool_id_named(argv[i]) == TOOL_RUSTC ||
                                       (count == 0 && tool_name_is_c_driver(argv[i])));
        if (is_name || (i > 0 && i == count && argv[i][0] == '+'))
            count = i + 1;
        if (text_matches_any(argv[i], other_modes))
            return 0;
    }
    return count;
}

enum reason command_argument_reason(const struct command *command, char *const *at) {
    if (!command->rules->refuse_argument)
        return REASON_NONE;
    return command->rules->refuse_argument(at == command->arguments ? "" : at[-1], *at);
}

bool command_option_takes_value(const struct command *command, const char *option) {
    const char *const *options = command->rules->options_with_value;
    return options && text_matches_any(option, options);
}

const char *command_option_value(char *const *at, const char *name) {
    const char *rest = text_after(*at, name);
    if (rest && *rest && name[1] == '-')
        return text_after(rest, "=");
    return rest && !*rest ? at[1] : rest;
}

const char *command_last_value(const struct command *command, const char *option, const char *key) {
    const char *found = NULL;
    for (char *const *at = command->arguments; *at; at++) {
        const char *value = command_option_value(at, option);
        found = (value ? text_after(value, key) : NULL) ?: found;
    }
    return found;
}

const char *command_value_of_any(const struct command *command, const char *const *options) {
    const char *found = NULL;
    for (char *const *at = command->arguments; *at; at++)
        for (const char *const *option = options; *option; option++)
            found = command_option_value(at, *option) ?: found;
    return found;
}

char *const *command_next_operand(const struct command *command, char *const *previous) {
    for (char *const *at = previous ? previous + 1 : command->arguments; *at; at++) {
        if (**at != '-')
            return at;
        at += at[1] && command_option_takes_value(command, *at);
    }
    return NULL;
}

bool command_is_only(const struct command *command, const char *const *arguments) {
    char *const *given = command->arguments;
    return given[0] && !given[1] && text_matches_any(given[0], arguments);
}

bool arguments_match_any(char *const *arguments, const char *const *patterns) {
    for (char *const *at = arguments; *at; at++)
        if (text_matches_any(*at, patterns))
            return true;
    return false;
}

bool arguments_map_root(char *const *arguments, const char *option, const char *root) {
    char prefix[PATH_MAX];
    path_format(prefix, "%s=%s=", option, root);
    while (*arguments && !text_after(*arguments, prefix))
        arguments++;
    return *arguments;
}

const char *path_extension(const char *path) {
    return strrchr(path, '.') ?: "";
}
