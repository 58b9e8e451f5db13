#include "services/cache/tools/c/line_markers.h"

#include <ctype.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"

bool line_markers_are_in(tool_set tools, int fd) {
    char head[sizeof("# 1 \"")] = "";
    return !tool_set_has(tools, TOOL_LINKER) && fd_read_at(fd, 0, head, sizeof(head) - 1) >= 0 &&
           (strcmp(head, "# 0 \"") == 0 || strcmp(head, "# 1 \"") == 0);
}

/* Whether the line is a marker up to `at`, where its path begins. */
static bool begins_path(const char *start, const char *at) {
    const char *newline = memrchr(start, '\n', (size_t)(at - start));
    const char *line = newline ? newline + 1 : start;
    if (at - line < (long)strlen("# 1 \"") || memcmp(line, "# ", 2) != 0)
        return false;
    const char *after_number = line + 2;
    while (after_number < at && isdigit((unsigned char)*after_number))
        after_number++;
    return at - after_number == 2 && memcmp(after_number, " \"", 2) == 0;
}

static bool has_roots_only_in_markers(const struct roots *roots, struct span text) {
    const char *end = (const char *)text.data + text.size;
    size_t index;
    for (const char *at = text.data;
         (at = roots_find(roots, (struct span){at, (size_t)(end - at)}, &index));) {
        if (!begins_path(text.data, at))
            return false;
        at += strlen(roots->items[index].path);
        if (at == end || *at != '/')
            return false;
    }
    return true;
}

/* Appends the relocated text. Returns false if the way back would not give `text` again, because
 * that holds a new root already. A plain search would not do, since one checkout may lie in the
 * other. */
static bool relocate_reversibly(const struct relocation *relocation, struct span text,
                                struct buffer *out) {
    AUTO(buffer) struct buffer again = {0};
    relocate_text(relocation, text, out);
    relocate_text(&(struct relocation){relocation->to, relocation->from}, buffer_span(out), &again);
    return !out->failed && !again.failed && span_equal(buffer_span(&again), text);
}

static bool are_ascii(const struct roots *roots) {
    FOR_EACH_RELOCATED(root, *roots) {
        if (!root_is_ascii(root->path))
            return false;
    }
    return true;
}

bool line_markers_relocate(const struct relocation *relocation, struct span text,
                           struct buffer *out) {
    /* Without a root in the text, the new one is not needed, and may have any characters. */
    size_t unused;
    if (!are_ascii(&relocation->from) ||
        (roots_find(&relocation->from, text, &unused) && !are_ascii(&relocation->to)))
        return false;
    return has_roots_only_in_markers(&relocation->from, text) &&
           relocate_reversibly(relocation, text, out);
}

bool line_markers_name_old_root(const struct relocation *relocation, struct span expansion) {
    AUTO(buffer) struct buffer there = {0};
    return !relocate_reversibly(&(struct relocation){relocation->to, relocation->from}, expansion,
                                &there);
}
