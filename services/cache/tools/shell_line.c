#include "services/cache/tools/shell_line.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "services/cache/tools/names.h"

/* Of `sh -c [--] LINE`, or NULL. */
static const char *find_line(struct span arguments) {
    const char *name = strings_next(arguments, NULL);
    const char *option = name ? strings_next(arguments, name) : NULL;
    const char *line = option && strcmp(option, "-c") == 0 ? strings_next(arguments, option) : NULL;
    if (line && strcmp(line, "--") == 0)
        line = strings_next(arguments, line);
    return line && !strings_next(arguments, line) ? line : NULL;
}

/* `name` follows a dollar sign. */
static bool is_allowed(const char *name, const char *const *allowed) {
    for (; *allowed; allowed++) {
        const char *rest = text_after(name, *allowed);
        if (rest && strchr("/\"", *rest))
            return true;
    }
    return false;
}

/* Of a character between double quotes. */
static bool is_expansion(const char *at, const char *const *allowed) {
    return *at == '`' || (*at == '$' && !is_allowed(at + 1, allowed));
}

/* Of a character outside quotes. */
static bool is_literal(const char *line, const char *at) {
    if (*at == '&')
        return at > line && at[-1] == '>';
    return isalnum((unsigned char)*at) || (unsigned char)*at > 0x7f || strchr(" -_=+,./:@%>", *at);
}

static bool has_only_literal_words(const char *line, const char *const *allowed) {
    char quote = '\0';
    for (const char *at = line; *at; at++) {
        if (quote ? *at == quote : *at == '"' || *at == '\'')
            quote = quote ? '\0' : *at;
        else if (quote != '\'' && *at == '\\' && at[1])
            at++;
        else if (quote ? quote == '"' && is_expansion(at, allowed) : !is_literal(line, at))
            return false;
    }
    return !quote;
}

/* The first word without its double quotes, into PATH_MAX bytes. Returns false if it may be
 * something else than a program's name. */
static bool find_program(const char *line, char *ret) {
    bool is_quoted = false;
    size_t length = 0;
    for (; *line && (is_quoted || *line != ' '); line++) {
        if (strchr("='\\>", *line) || length + 1 == PATH_MAX)
            return false;
        if (*line == '"')
            is_quoted = !is_quoted;
        else
            ret[length++] = *line;
    }
    ret[length] = '\0';
    return true;
}

/* bash takes options, a script and functions from its environment. */
static bool bash_is_unchanged(const char *program, struct buffer *variables) {
    char function[PATH_MAX];
    if (path_format(function, "BASH_FUNC_%s%%%%", program) < 0)
        return false;
    const char *names[] = {"SHELLOPTS", "BASHOPTS", "BASH_ENV", "EXECIGNORE", function};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        if (getenv(names[i]))
            return false;
        buffer_append(variables, names[i], strlen(names[i]) + 1);
    }
    return true;
}

bool shell_only_starts_tool(struct span arguments, bool is_bash, const char *const *allowed,
                            struct buffer *variables) {
    const char *line = find_line(arguments);
    char program[PATH_MAX];
    /* No shell has a builtin with a tool's name. */
    return line && has_only_literal_words(line, allowed) && find_program(line, program) &&
           tool_id_named(program) != TOOL_NONE &&
           (!is_bash || bash_is_unchanged(program, variables));
}
