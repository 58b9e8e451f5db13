#include "services/cache/daemon/checkouts/name_leaks.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "services/cache/tools/file_formats.h"
#include "services/cache/tools/lookup.h"

static bool leak_found(struct cause *cause, const char *where) {
    return path_leak_found(cause, "the name of its output could matter to ", where, "");
}

static bool has_name(const struct roots *roots, struct span text) {
    struct roots names = roots_keep_names(*roots);
    size_t unused;
    return roots_find(&names, text, &unused);
}

/* A tool may drop what follows the last dot, and name another output after the rest. */
static bool have_one_stem(const char *a, const char *b) {
    const char *dots[] = {strrchr(a, '.'), strrchr(b, '.')};
    if (!dots[0] || !dots[1])
        return dots[0] == dots[1];
    return dots[0] - a == dots[1] - b && memcmp(a, b, (size_t)(dots[0] - a)) == 0;
}

bool name_leaks_in_entry(const struct relocation *relocation, const struct input_set *set,
                         const struct result *result, struct cause *cause) {
    bool has_names = false;
    FOR_EACH_RELOCATED(root, relocation->from) {
        const struct root *new = &relocation->to.items[root - relocation->from.items];
        if (root_is_name(root) != root_is_name(new) ||
            (root_is_name(root) && !have_one_stem(root->path, new->path)))
            return leak_found(cause, "the names of other outputs");
        has_names |= root_is_name(root);
    }
    /* Once relocated, such a path would be taken for one that the command has named. */
    for (uint32_t i = 0; has_names && i < set->count; i++)
        if (has_name(&relocation->to, span_of_text(set->inputs[i].path)))
            return leak_found(cause, set->inputs[i].path);
    for (size_t i = 0; has_names && i < result->output_count; i++)
        if (has_name(&relocation->to, span_of_text(result->outputs[i].path)))
            return leak_found(cause, result->outputs[i].path);
    return false;
}

static bool is_argument(const struct query *query, const char *path) {
    const char *relative = path_below(path, query_directory(query));
    for (struct cursor in = cursor_over(query->command); !cursor_is_done(&in) && !in.failed;) {
        struct span word = cursor_sized(&in);
        if (span_equal(word, (struct span){path, strlen(path) + 1}) ||
            (relative && *relative &&
             span_equal(word, (struct span){relative + 1, strlen(relative)})))
            return true;
    }
    return false;
}

static bool may_have_name(const struct path_review *review, const struct input *input) {
    if (input->kind == INPUT_DIRECTORY || (input->flags & INPUT_IS_EDITED))
        return true;
    if (!is_argument(review->query, input->path))
        return false;
    if (input->kind != INPUT_FILE)
        return input->kind == INPUT_ABSENT || input->kind == INPUT_PROBED;
    /* A source knows its path, and a linker's script may choose a file by its own name. */
    return !ANY_TOOL(review->set->tools, compiles) && file_is_compiled(input->path) &&
           !has_name(&review->relocation->to, span_of_text(path_basename(input->path)));
}

bool name_leaks_in_inputs(const struct path_review *review) {
    const struct input_set *set = review->set;
    for (const struct input *input = set->inputs; input < set->inputs + set->count; input++)
        if (has_name(&review->relocation->to, span_of_text(input->path)) &&
            !may_have_name(review, input))
            return leak_found(review->cause, input->path);
    return false;
}

/* Whether the word is the path of a file as the command gives it. A bare name could as well be one
 * of the tool's own words. */
static bool is_path_of_command(const struct relocation *relocation, const struct query *query,
                               struct span word) {
    AUTO(buffer) struct buffer path = {0};
    relocate_text(relocation, word, &path);
    buffer_append(&path, "", 1);
    return !path.failed && strpbrk((const char *)path.data, "./") &&
           is_argument(query, (const char *)path.data);
}

static bool has_name_outside_paths(const struct relocation *relocation, const struct query *query,
                                   struct span line) {
    const char *end = (const char *)line.data + line.size;
    for (const char *at = line.data; at < end; at++) {
        const char *start = at;
        while (at < end && !strchr(" \n:(`'\"", *at))
            at++;
        struct span word = {start, (size_t)(at - start)};
        if (has_name(&relocation->from, word) && !is_path_of_command(relocation, query, word))
            return true;
    }
    return false;
}

/* Any file among the temporary ones counts as a name, even /tmp/generic. A driver's own flags have
 * such words too, but none in mixed case or with a long number. */
static bool could_be_word(const char *name) {
    for (const char *at = name; *at; at++)
        if (strspn(at, "0123456789") >= 3 ||
            (islower((unsigned char)at[0]) && isupper((unsigned char)at[1])))
            return false;
    return true;
}

/* A driver's -v means the output, in the lines that show its commands. */
static bool means_output(const struct roots *roots, struct span line) {
    FOR_EACH_RELOCATED(root, *roots) {
        if (root_is_name(root) && could_be_word(root->path))
            return false;
    }
    return span_contains(line, " -o ") || span_contains(line, "'-o' ");
}

bool name_leaks_in_diagnostics(const struct relocation *relocation, const struct input_set *set,
                               const struct query *query, struct span text, struct cause *cause) {
    if (has_name(&relocation->to, text))
        return leak_found(cause, "its diagnostics");
    const char *end = (const char *)text.data + text.size;
    for (const char *line = text.data, *next; line < end; line = next) {
        next = (const char *)(memchr(line, '\n', (size_t)(end - line)) ?: end - 1) + 1;
        struct span whole = {line, (size_t)(next - line)};
        if (!has_name(&relocation->from, whole) || means_output(&relocation->from, whole))
            continue;
        /* A source can make up any word for a diagnostic. */
        if (ANY_TOOL(set->tools, compiles) || has_name_outside_paths(relocation, query, whole))
            return leak_found(cause, "its diagnostics");
    }
    return false;
}
