#include "services/cache/tools/c/linker_script.h"

#include <ctype.h>

#include "libs/base/text.h"

/* A colon parts an archive from its member, and each is matched alone. */
static bool is_separator(char c) {
    return isspace((unsigned char)c) || strchr("(){};,:\"", c);
}

/* Takes a word, or a parenthesis, into PATH_MAX bytes. Returns false at the end. */
static bool next_word(struct span *rest, char *ret) {
    const char *at = rest->data;
    const char *end = at + rest->size;
    while (at < end && *at != '(' && *at != ')') {
        const char *close =
            end - at > 2 && memcmp(at, "/*", 2) == 0 && (at == rest->data || at[-1] != '"')
                ? memmem(at + 2, (size_t)(end - at - 2), "*/", 2)
                : NULL;
        if (!close && !is_separator(*at))
            break;
        at = close ? close + 2 : at + 1;
    }
    const char *start = at;
    while (at < end && !is_separator(*at) && at - start < PATH_MAX - 1)
        at++;
    at += at == start && at < end;
    path_format(ret, "%.*s", (int)(at - start), start);
    *rest = (struct span){at, (size_t)(end - at)};
    return at > start;
}

/* An absolute path starts with a slash, so a word that starts with any other plain character never
 * matches one. That takes care of sections, symbols and sums, and the grammar need not be known. */
static bool could_match_absolute_path(const char *word) {
    return strchr("*?[\\/", *word) && strpbrk(word, "*?[");
}

/* As in `*`, `*crtend.o` and `*crtend?.o`; or it is the operator `?`. */
static bool goes_by_file_name(const char *word) {
    const char *rest = word + 1 + strcspn(word + 1, "*?[\\/");
    return *word == '*' ? !*rest || strcmp(rest, "?.o") == 0 : strcmp(word, "?") == 0;
}

/* Files are picked nowhere else. */
static bool has_sections_command(struct span text) {
    static const char name[] = "SECTIONS";
    const char *end = (const char *)text.data + text.size;
    for (const char *at = text.data;
         at < end && (at = memmem(at, (size_t)(end - at), name, strlen(name)));) {
        at += strlen(name);
        while (at < end && isspace((unsigned char)*at))
            at++;
        /* Or a comment comes first. */
        if (at < end && (*at == '{' || *at == '/' || *at == '#'))
            return true;
    }
    return false;
}

/* A pattern may go on after a comma, and within quotes after anything. `rest` follows the word. */
static bool may_go_on(const char *word, struct span text, struct span rest) {
    const char *end = rest.data;
    const char *start = end - strlen(word);
    if (!strchr("*?[\\/", *word) || rest.size == 0)
        return false;
    return *end == ',' || (start > (const char *)text.data && start[-1] == '"' && *end != '"');
}

bool linker_script_is_blind(struct span text) {
    if (!has_sections_command(text))
        return true;
    char word[PATH_MAX];
    int depth = 0;
    int sort_depth = 0; /* within the outermost SORT(...), or 0 */
    for (struct span rest = text; next_word(&rest, word);) {
        if (*word == '(')
            depth++;
        else if (*word == ')' && --depth < sort_depth)
            sort_depth = 0;
        else if (!sort_depth && (text_after(word, "SORT") || strcmp(word, "REVERSE") == 0))
            sort_depth = depth + 1;
        else if (may_go_on(word, text, rest) ||
                 (could_match_absolute_path(word) && (sort_depth || !goes_by_file_name(word))))
            return false;
    }
    return true;
}

bool linker_script_has_fragments(struct span text) {
    return has_sections_command(text) && span_contains(text, "INCLUDE");
}

static bool names_files(struct span text) {
    static const char *const commands[] = {"INPUT",      "GROUP",    "INCLUDE", "STARTUP",
                                           "SEARCH_DIR", "SECTIONS", "!<thin>", NULL};
    const char *const *command = commands;
    while (*command && !span_contains(text, *command))
        command++;
    return *command;
}

bool linker_script_may_enter(struct span text, const char *root) {
    char component[PATH_MAX];
    char word[PATH_MAX];
    /* A quoted name with spaces comes as several words. */
    const char *name = strchr(root, '\0');
    while (name[-1] != '/' && !is_separator(name[-1]))
        name--;
    path_format(component, "/%s/", name);
    if (!names_files(text) || !span_contains(text, component + 1))
        return false;
    while (next_word(&text, word))
        if (*word != '/' && (text_after(word, component + 1) || strstr(word, component)))
            return true;
    return false;
}
