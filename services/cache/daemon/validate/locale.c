#include "services/cache/daemon/validate/locale.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/daemon/validate/environment.h"
#include "services/cache/tools/c/sources.h"
#include "services/cache/tools/file_formats.h"
#include "services/cache/tools/lookup.h"
#include "services/cache/tools/markers.h"

#define ALIASES "/usr/share/locale/locale.alias"

enum {
    MAX_ALIAS_BYTES = 1 << 20,
};

static bool uses_locale(const struct tool *tool) {
    return tool->entry.catalogs && *tool->entry.catalogs;
}

/* Whether a catalog of that name could change the outputs, or with `has_text` what is printed. */
static bool catalog_counts(const char *name, tool_set tools, bool has_text) {
    FOR_EACH_TOOL(tool, tools) {
        if (!uses_locale(tool) || !(has_text || tool->entry.translates_outputs))
            continue;
        if (has_text && strcmp(name, "libc.mo") == 0)
            return true;
        for (const char *const *word = tool->entry.catalogs; *word; word++)
            if (strstr(name, *word))
                return true;
    }
    return false;
}

/* --- Storing an entry. */

static bool was_translated(const struct input_set *set, bool has_text) {
    for (const struct input *input = set->inputs; input < set->inputs + set->count; input++)
        if (input->kind == INPUT_FILE && text_ends_with(input->path, ".mo") &&
            (has_text || catalog_counts(path_basename(input->path), set->tools, false)))
            return true;
    return false;
}

/* The character set decides how a diagnostic quotes and escapes. Other text, such as a list of
 * options or of macros, has its punctuation as it is. */
static bool has_diagnostic(struct span text) {
    static const char *const kinds[] = {
        "error: ", "warning: ", "note: ", "sorry, ", "anachronism: ", "debug: "};
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        if (span_contains(text, kinds[i]))
            return true;
    return false;
}

static bool is_same_in_any_charset(struct span text) {
    bool may_quote = has_diagnostic(text);
    for (const unsigned char *at = text.data; at < (const unsigned char *)text.data + text.size;
         at++)
        if (*at > '~' || (may_quote && *at && strchr("'\"`\\", *at)))
            return false;
    return true;
}

/* Such as a linker's map. */
static bool has_report(const struct finished_run *run, const char *own_output) {
    for (size_t i = 0; i < run->result->output_count; i++) {
        const struct output *output = &run->result->outputs[i];
        if (output_has_artifact(output) && run->output_kinds[i] == OUTPUT_KIND_TEXT &&
            !(output->flags & OUTPUT_DEPFILE) && strcmp(output->path, own_output) != 0)
            return true;
    }
    return false;
}

/* The command is encoded, and a word's length could pass for that character. */
static bool has_question_mark(struct span command) {
    for (struct cursor in = cursor_over(command); !cursor_is_done(&in) && !in.failed;)
        if (span_contains(cursor_sized(&in), "?"))
            return true;
    return false;
}

static bool may_have_pattern(const struct input_set *set, const struct finished_run *run) {
    if (!ANY_TOOL(set->tools, links))
        return false;
    for (uint32_t i = 0; i < set->count; i++) {
        const char *path = set->inputs[i].path;
        if ((run->input_markers[i] & MARKER_WILDCARD) && !text_after(path, "/usr/") &&
            !text_ends_with(path, "/locale.alias") && !c_is_source(path) &&
            !file_is_standard_header(path) && !text_ends_with(path, ".rs"))
            return true;
    }
    return has_question_mark(run->command);
}

unsigned locale_conditions(const struct input_set *set, const struct finished_run *run,
                           const char *output, bool has_text) {
    bool is_used = false;
    FOR_EACH_TOOL(tool, set->tools) {
        if (tool->marks && !tool->entry.catalogs)
            return 1U << CONDITION_LOCALE;
        is_used |= uses_locale(tool);
    }
    if (!is_used)
        return 0;
    if (!run->has_blind_flags || was_translated(set, false) || has_report(run, output) ||
        may_have_pattern(set, run))
        return 1U << CONDITION_LOCALE;
    if (has_text && (was_translated(set, true) || !is_same_in_any_charset(run->streams[0]) ||
                     !is_same_in_any_charset(run->streams[1])))
        return 1U << CONDITION_LOCALE_OF_TEXT;
    return 0;
}

/* --- Using one. */

struct catalog_search {
    const char *language; /* LANGUAGE[_TERRITORY][.CHARSET][@VARIANT] */
    tool_set tools;
    bool has_text;
};

static int find_catalog(void *context, int dir_fd, const char *name, int type) {
    const struct catalog_search *search = context;
    return catalog_counts(name, search->tools, search->has_text) ? -EEXIST : 0;
}

/* The C library tries a locale's name with and without each of its optional parts. */
static int find_language(void *context, int dir_fd, const char *name, int type) {
    const struct catalog_search *search = context;
    size_t length = strcspn(name, ".@");
    char path[PATH_MAX];
    if (strncmp(name, search->language, length) != 0 || !strchr("_.@", search->language[length]) ||
        path_format(path, "%s/LC_MESSAGES", name) < 0)
        return 0;
    return directory_visit(dir_fd, path, find_catalog, context) == -EEXIST ? -EEXIST : 0;
}

static bool has_catalog_in(struct catalog_search *search, const char *directory) {
    return directory_visit(AT_FDCWD, directory, find_language, search) == -EEXIST;
}

/* A program keeps its catalogs under the prefix at which it was installed. */
static bool has_catalog_beside(struct catalog_search *search, const char *program) {
    for (const char *at = program; (at = strchr(at + 1, '/'));) {
        char directory[PATH_MAX];
        if (text_matches_any(at, WORDS("/bin/*", "/lib*")) &&
            path_format(directory, "%.*s/share/locale", (int)(at - program), program) == 0 &&
            strcmp(directory, "/usr/share/locale") != 0 && has_catalog_in(search, directory))
            return true;
    }
    return false;
}

static bool may_be_alias(const char *language) {
    AUTO(buffer) struct buffer aliases = {0};
    file_read(AT_FDCWD, ALIASES, MAX_ALIAS_BYTES, &aliases);
    buffer_append(&aliases, "", 1);
    size_t length = strlen(language);
    for (const char *line = aliases.failed ? NULL : (char *)aliases.data; line;
         line = strchr(line, '\n')) {
        line += strspn(line, "\n\t ");
        if (strncasecmp(line, language, length) == 0 && strchr(" \t", line[length]))
            return true;
    }
    return aliases.failed;
}

static bool has_catalog(const struct input_set *set, struct catalog_search *search) {
    if (strchr(search->language, '/') || may_be_alias(search->language) ||
        has_catalog_in(search, "/usr/share/locale") ||
        has_catalog_in(search, "/usr/share/locale-langpack"))
        return true;
    for (const struct input *input = set->inputs; input < set->inputs + set->count; input++)
        if (input->kind == INPUT_FILE && (input->flags & INPUT_IS_PROGRAM) &&
            has_catalog_beside(search, input->path))
            return true;
    return false;
}

static const char *locale_of_messages(struct span environment) {
    for (const char *const *name = WORDS("LC_ALL", "LC_MESSAGES", "LANG"); *name; name++) {
        const char *value = environment_value(environment, *name);
        if (value && *value)
            return value;
    }
    return "C";
}

static bool has_any_catalogs(tool_set tools, bool has_text) {
    FOR_EACH_TOOL(tool, tools) {
        if (uses_locale(tool) && (has_text || tool->entry.translates_outputs))
            return true;
    }
    return false;
}

bool locale_would_translate(const struct input_set *set, const struct query *query) {
    if (set->is_step || checksum_equal(set->conditions.values[CONDITION_LOCALE],
                                       query->conditions.values[CONDITION_LOCALE]))
        return false;
    bool has_text = (set->relevant & 1U << CONDITION_TERMINAL) && !query->discards_text;
    const char *locale = locale_of_messages(query->environment);
    if (!has_any_catalogs(set->tools, has_text) || text_matches_any(locale, WORDS("C", "POSIX")))
        return false;
    char languages[PATH_MAX];
    if (path_format(languages, "%s:%s", environment_value(query->environment, "LANGUAGE") ?: "",
                    locale) < 0)
        return true;
    struct catalog_search search = {.tools = set->tools, .has_text = has_text};
    for (char *rest = languages; (search.language = strsep(&rest, ":"));)
        if (*search.language && has_catalog(set, &search))
            return true;
    return false;
}
