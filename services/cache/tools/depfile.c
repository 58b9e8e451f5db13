#include "services/cache/tools/depfile.h"

#include "libs/base/cleanup.h"

enum {
    GCC_COLUMNS = 72,
    CLANG_COLUMNS = 75,
};

struct layout {
    tool_set tools;
    struct buffer *out;
    size_t column;
    bool has_targets_left;
};

static void break_line(struct layout *layout, const char *indent) {
    buffer_printf(layout->out, " \\\n%s", indent);
}

static void gcc_separate(struct layout *layout, size_t width) {
    if (layout->column > 0 && layout->column + width > GCC_COLUMNS) {
        break_line(layout, " ");
        layout->column = 1;
    } else if (layout->column > 0) {
        buffer_append(layout->out, " ", 1);
        layout->column++;
    }
}

static void clang_separate(struct layout *layout, size_t width) {
    if (layout->column == 0)
        return;
    /* After a target it leaves room for a backslash; after a file, for a space too. */
    if (layout->column + width + (layout->has_targets_left ? 2 : 3) > CLANG_COLUMNS) {
        break_line(layout, "  ");
        layout->column = layout->has_targets_left ? 2 : 3;
    } else {
        buffer_append(layout->out, " ", 1);
        layout->column++;
    }
}

static size_t escape_count(struct span word) {
    const char *text = word.data;
    size_t count = 0;
    for (size_t i = 0; i < word.size; i++)
        count += text[i] == ' ' || text[i] == '#' ||
                 (text[i] == '$' && i + 1 < word.size && text[++i] == '$');
    return count;
}

static void put_word(struct layout *layout, struct span word) {
    bool ends_targets = layout->has_targets_left && ((const char *)word.data)[word.size - 1] == ':';
    size_t width = word.size - ends_targets;
    if (tool_set_has(layout->tools, TOOL_CC1)) {
        gcc_separate(layout, width);
    } else if (tool_set_has(layout->tools, TOOL_C_FRONT_END)) {
        width -= layout->has_targets_left ? 0 : escape_count(word);
        clang_separate(layout, width);
    } else if (layout->column > 0) {
        buffer_append(layout->out, " ", 1);
    }
    buffer_append(layout->out, word.data, word.size);
    layout->column += width + ends_targets;
    layout->has_targets_left &= !ends_targets;
}

static bool is_continuation(const char *at, const char *end) {
    return at + 1 < end && at[0] == '\\' && at[1] == '\n';
}

/* Lays a rule out anew; with the roots replaced, unless `relocation` is NULL. */
static void put_rule(const struct relocation *relocation, tool_set tools, struct span rule,
                     struct buffer *out) {
    struct layout layout = {tools, out, .has_targets_left = true};
    AUTO(buffer) struct buffer relocated = {0};
    const char *end = (const char *)rule.data + rule.size;
    for (const char *at = rule.data; at < end;) {
        const char *start = at;
        while (at < end && *at != ' ' && !is_continuation(at, end))
            at += *at == '\\' && at + 1 < end ? 2 : 1;
        struct span word = {start, (size_t)(at - start)};
        relocated.size = 0;
        if (relocation)
            relocate_text(relocation, word, &relocated);
        out->failed |= relocated.failed;
        if (word.size > 0 && !out->failed)
            put_word(&layout, relocation ? buffer_span(&relocated) : word);
        at += is_continuation(at, end) ? 2 : 1;
    }
}

static bool escape_roots(struct roots *roots, struct arena *arena) {
    for (struct root *root = roots->items; root < roots->items + roots->count; root++) {
        char *end = root->path ? arena_new_array(arena, 2 * strlen(root->path) + 1, 1) : NULL;
        if (root->path && !end)
            return false;
        const char *plain = root->path;
        for (root->path = end; plain && *plain; *end++ = *plain++)
            if (*plain == ' ')
                *end++ = '\\';
    }
    return true;
}

static bool has_space(const struct roots *roots) {
    for (size_t i = 0; i < roots->count; i++)
        if (roots->items[i].path && strchr(roots->items[i].path, ' '))
            return true;
    return false;
}

/* How many bytes at the start of a rule were written without escapes. */
static size_t unescaped_size(tool_set tools, struct span rule) {
    const char *start = rule.data;
    if (*start == '#')
        return rule.size;
    const char *colon = tool_set_has(tools, TOOL_RUSTC) ? memmem(start, rule.size, ": ", 2) : NULL;
    return colon ? (size_t)(colon - start) : 0;
}

static bool relocate_rule(const struct relocation *relocation, const struct relocation *escaped,
                          tool_set tools, struct span rule, struct buffer *out) {
    size_t unused;
    if (!roots_find(&relocation->from, rule, &unused) &&
        !roots_find(&escaped->from, rule, &unused)) {
        buffer_append(out, rule.data, rule.size);
        return true;
    }
    if (tool_set_has(tools, TOOL_C_FRONT_END)) {
        AUTO(buffer) struct buffer again = {0};
        put_rule(NULL, tools, rule, &again);
        put_rule(escaped, tools, rule, out);
        return span_equal(buffer_span(&again), rule);
    }
    /* The others break no lines by their length. rustc escapes all but targets and comments;
     * linkers differ. */
    size_t target_size = unescaped_size(tools, rule);
    relocate_text(relocation, (struct span){rule.data, target_size}, out);
    relocate_text(escaped,
                  (struct span){(const char *)rule.data + target_size, rule.size - target_size},
                  out);
    return tool_set_has(tools, TOOL_RUSTC) ||
           (!has_space(&relocation->from) && !has_space(&relocation->to));
}

bool depfile_relocate(const struct relocation *relocation, tool_set tools, struct span text,
                      struct buffer *out) {
    AUTO(arena) struct arena arena = {0};
    struct relocation escaped = *relocation;
    /* It is taken for a depfile by its name alone. */
    if (memchr(text.data, '\0', text.size) || !escape_roots(&escaped.from, &arena) ||
        !escape_roots(&escaped.to, &arena))
        return false;
    const char *end = (const char *)text.data + text.size;
    for (const char *at = text.data; at < end; at++) {
        const char *start = at;
        while (at < end && *at != '\n')
            at += is_continuation(at, end) ? 2 : 1;
        if (!relocate_rule(relocation, &escaped, tools, (struct span){start, (size_t)(at - start)},
                           out))
            return false;
        buffer_append(out, "\n", at < end);
    }
    return !out->failed;
}
