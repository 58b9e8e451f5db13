#include "libs/build_log/step_rules.h"

#include <fcntl.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "libs/build_log/script.h"
#include "libs/build_log/session.h"

void step_rules_put(struct buffer *out, const char *pattern, const struct step_rule *rule) {
    buffer_put_number(out, rule->has_env);
    buffer_put_sized(out, span_of_text(pattern));
    buffer_put_sized(out, rule->env);
    buffer_put_sized(out, rule->outputs);
}

int step_rules_read(const char *build_directory, struct buffer *ret) {
    char path[PATH_MAX];
    int r = path_format(path, "%s/" BUILD_STEPS_FILE, build_directory);
    if (r < 0)
        return r;
    r = file_read(AT_FDCWD, path, SIZE_MAX, ret);
    return r < 0 && r != -ENOENT ? r : 0;
}

/* --- Patterns. */

struct pattern {
    const char *at;
    const char *end;
};

/* A place in words that are joined by spaces. */
struct line {
    const char *at;
    char *const *rest; /* the words after this one */
};

static char line_peek(struct line line) {
    if (*line.at)
        return *line.at;
    return *line.rest ? ' ' : '\0';
}

static void line_advance(struct line *line) {
    line->at = *line->at ? line->at + 1 : *line->rest++;
}

static bool starts_with(struct pattern pattern, const char *two) {
    return pattern.end - pattern.at >= 2 && pattern.at[0] == two[0] && pattern.at[1] == two[1];
}

static bool starts_with_lone_star(struct pattern pattern) {
    return starts_with(pattern, " *") && (pattern.at + 2 == pattern.end || pattern.at[2] == ' ');
}

/* After a mismatch only the latest star has to take more, so this needs no stack. */
static bool line_matches(struct line line, struct pattern pattern) {
    const char *after_star = NULL;
    struct line star_end = line;
    for (;;) {
        char next = line_peek(line);
        bool is_done = pattern.at == pattern.end;
        if (is_done && (!next || after_star == pattern.end))
            return true;
        if (starts_with_lone_star(pattern) && (!next || next == ' ')) {
            pattern.at++;
        } else if (!is_done && *pattern.at == '*') {
            after_star = ++pattern.at;
            star_end = line;
        } else if (!is_done && next && *pattern.at == next) {
            pattern.at++;
            line_advance(&line);
        } else if (after_star && line_peek(star_end)) {
            line_advance(&star_end);
            line = star_end;
            pattern.at = after_star;
        } else {
            return false;
        }
    }
}

static bool word_matches(const char *word, struct pattern pattern) {
    return line_matches((struct line){word, (char *const[]){NULL}}, pattern);
}

static bool program_matches(const char *path, struct pattern pattern) {
    bool has_slash = false;
    for (const char *at = pattern.at; at < pattern.end; at++)
        has_slash |= *at == '/';
    if (!has_slash)
        return word_matches(path_basename(path), pattern);
    const char *short_path = text_after(path, "./") ?: path;
    if (word_matches(path, pattern) || word_matches(short_path, pattern))
        return true;
    bool may_be_here = starts_with(pattern, "./") || starts_with(pattern, "*/");
    return may_be_here && word_matches(short_path, (struct pattern){pattern.at + 2, pattern.end});
}

/* `pattern` is what follows the program's word. */
static bool arguments_match(char *const *arguments, struct pattern pattern) {
    if (line_matches((struct line){"", arguments}, pattern))
        return true;
    if (!*arguments || pattern.at == pattern.end || *pattern.at != ' ')
        return false;
    pattern.at++;
    pattern.at += starts_with(pattern, "./") ? 2 : 0;
    return line_matches((struct line){text_after(*arguments, "./") ?: *arguments, arguments + 1},
                        pattern);
}

static bool command_matches(const char *path, char *const *arguments, struct pattern pattern) {
    const char *space = pattern.at;
    while (space < pattern.end && *space != ' ')
        space++;
    /* A star at the end of the first word reaches on into the arguments. */
    const char *rest = space > pattern.at && space[-1] == '*' ? space - 1 : space;
    return program_matches(path, (struct pattern){pattern.at, space}) &&
           arguments_match(arguments, (struct pattern){rest, pattern.end});
}

static struct step_rule read_rule(struct cursor *in, size_t index, struct pattern *ret_pattern) {
    struct step_rule rule = {.index = index, .has_env = cursor_number(in) != 0};
    struct span text = cursor_take(in, cursor_number(in));
    rule.env = cursor_take(in, cursor_number(in));
    rule.outputs = cursor_take(in, cursor_number(in));
    *ret_pattern = (struct pattern){text.data, (const char *)text.data + text.size};
    unsigned hash = 0;
    for (const char *at = ret_pattern->at; at < ret_pattern->end; at++)
        hash = (hash * 31 + (unsigned char)*at) % 61;
    rule.mark = UINT64_C(1) << hash;
    return rule;
}

bool step_rules_match(struct span rules, const char *path, char *const *argv,
                      struct step_rule *ret) {
    if (!argv || !*argv)
        return false;
    size_t script = script_find(path, argv);
    struct cursor in = cursor_over(rules);
    for (size_t index = 0; in.rest.size > 0; index++) {
        struct pattern pattern;
        struct step_rule rule = read_rule(&in, index, &pattern);
        if (in.failed)
            break;
        if (command_matches(path, argv + 1, pattern) ||
            (script && command_matches(argv[script], argv + script + 1, pattern))) {
            *ret = rule;
            return true;
        }
    }
    return false;
}

/* --- Matches. A note is an empty file, which no `ulimit -f` objects to. */

static int name_note(const char *build_directory, size_t index, char *ret) {
    return path_format(ret, "%s/" BUILD_MATCH_PREFIX "%zu", build_directory, index);
}

void step_rules_note_match(const char *build_directory, size_t index) {
    char path[PATH_MAX];
    if (name_note(build_directory, index, path) == 0)
        mknod(path, S_IFREG | 0600, 0);
}

void step_rules_note_marks(const char *build_directory, struct span rules, uint64_t marks) {
    struct cursor in = cursor_over(rules);
    for (size_t index = 0; marks && in.rest.size > 0 && !in.failed; index++)
        if (read_rule(&in, index, &(struct pattern){0}).mark & marks)
            step_rules_note_match(build_directory, index);
}

bool step_rules_was_matched(const char *build_directory, size_t index) {
    char path[PATH_MAX];
    return name_note(build_directory, index, path) == 0 && access(path, F_OK) == 0;
}
