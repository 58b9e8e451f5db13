#include "services/cache/tools/flag_files.h"

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "services/cache/tools/c/blind_flags.h"
#include "services/cache/tools/table.h"

/* Those in gcc's own directory are as much a part of it as the specs that are built in. */
static bool holds_flags(const struct path_review *review, const char *path) {
    static const char *const endings[] = {".spec", ".cfg", NULL};
    const char *name = path_basename(path);
    return (strcmp(name, "specs") == 0 || blind_flags_is_spec_file(path) ||
            text_matches_any(strrchr(name, '.') ?: "", endings)) &&
           !tool_set_has(review->set->tools, TOOL_RUSTC) &&
           (!strstr(path, "/lib/gcc") || roots_index_above(&review->relocation->to, path) >= 0);
}

/* clang reads these for a sanitizer without being told to. */
static bool is_default_ignore_list(const char *path) {
    return text_ends_with(path, "san_ignorelist.txt") || text_ends_with(path, "san_blacklist.txt");
}

static bool picks_by_symbol_only(struct span text) {
    const char *end = (const char *)text.data + text.size;
    for (const char *line = text.data; line < end;) {
        const char *line_end = memchr(line, '\n', (size_t)(end - line)) ?: end;
        size_t length = (size_t)(line_end - line);
        if (!strchr("\n#[", *line) && !(length > 4 && memcmp(line, "fun:", 4) == 0) &&
            !(length > 7 && memcmp(line, "global:", 7) == 0))
            return false;
        line = line_end + 1;
    }
    return true;
}

bool is_flag_file(const struct path_review *review, const char *path) {
    return holds_flags(review, path) || is_default_ignore_list(path);
}

bool leaks_through_flag_file(struct path_review *review, const struct reviewed_file *file) {
    if (file->is_binary || !is_flag_file(review, file->input->path))
        return false;
    AUTO(buffer) struct buffer content = {0};
    if (reviewed_file_read(file, &content) < 0)
        return path_leak_in_text(review, file);
    struct span text = buffer_span(&content);
    bool is_blind = holds_flags(review, file->input->path) ? blind_flags_cover_text(text)
                                                           : picks_by_symbol_only(text);
    return !is_blind && path_leak_in_text(review, file);
}
