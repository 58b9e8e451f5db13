#include "services/cache/tools/c/expansion.h"

#include <fcntl.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/tools/c/line_markers.h"
#include "services/cache/tools/c/preprocessed.h"
#include "services/cache/tools/c/sources.h"
#include "services/cache/tools/expanded_text.h"
#include "services/cache/tools/table.h"

enum {
    MAX_SOURCE_BYTES = 64 << 20,
    /* The first that is known to apply prefix maps to __builtin_FILE. */
    MAPPING_CLANG_VERSION = 14,
};

/* What a source does that its text does not show. */
struct hidden {
    bool by_assembler;
    bool by_pragma;
};

/* By the name of its directory of headers. 0 if that does not tell. */
static unsigned long clang_version(const struct input_set *set) {
    for (const struct input *input = set->inputs; input < set->inputs + set->count; input++) {
        const char *version = strstr(input->path, "/clang/");
        if (version && input_is_directory(input) && text_ends_with(version, "/include"))
            return strtoul(version + strlen("/clang/"), NULL, 10);
    }
    return 0;
}

static const char *find_word(struct span text, const char *const *words) {
    while (*words && !span_contains(text, *words))
        words++;
    return *words;
}

/* The builtin by which the compiler would get at a path below the root, or NULL. */
static const char *find_builtin(struct span text, const struct root *root,
                                const struct input_set *set) {
    static const char *const of_files[] = {"__builtin_FILE", "__builtin_source_location", NULL};
    /* clang names a lambda or an unnamed type by its file, whatever the prefix maps say. */
    static const char *const of_types[] = {"__PRETTY_FUNCTION__",
                                           "__FUNCSIG__",
                                           "__FUNCDNAME__",
                                           "__builtin_FUNC",
                                           "__builtin_source_location",
                                           "__builtin_dump_struct",
                                           "@encode",
                                           "@ encode",
                                           NULL};
    if (!tool_set_has(set->tools, TOOL_C_FRONT_END) || !(root->uses & ROOT_IN_SOURCE_PATH))
        return NULL;
    bool is_clang = tool_set_has(set->tools, TOOL_CLANG);
    bool is_hidden =
        (root->uses & ROOT_MAPPED) && (!is_clang || clang_version(set) >= MAPPING_CLANG_VERSION);
    const char *builtin = is_clang ? find_word(text, of_types) : NULL;
    return builtin || is_hidden ? builtin : find_word(text, of_files);
}

static bool leaks_through_builtin(struct path_review *review, struct span text) {
    bool is_clang = tool_set_has(review->set->tools, TOOL_CLANG);
    FOR_EACH_RELOCATED(root, review->relocation->to) {
        const char *builtin = find_builtin(text, root, review->set);
        if (builtin)
            return path_leak_found(review->cause, "its path could end up in the output, by way of ",
                                   builtin,
                                   is_clang || (root->uses & ROOT_MAPPED) ? "" : REMAP_HINT);
    }
    return false;
}

static bool leaks_in_text(struct path_review *review, struct span preprocessed,
                          struct hidden *hidden) {
    AUTO(buffer) struct buffer visible = {0};
    if (!preprocessed_filter(preprocessed, &visible) && tool_set_has(review->set->tools, TOOL_CC1))
        hidden->by_pragma = true;
    struct span text = buffer_span(&visible);
    if (visible.failed || expanded_text_leaks_root(review, text, "__FILE__") ||
        leaks_through_builtin(review, text))
        return true;
    if (!assembly_has_macros(text))
        return false;
    hidden->by_assembler = true;
    return assembly_macros_replace_words(text) && path_leak_in_assembly(review);
}

static enum expansion_kind kind_that_shows(const struct relocation *relocation,
                                           struct hidden hidden) {
    FOR_EACH_RELOCATED(root, relocation->to) {
        if (hidden.by_pragma && (root->uses & ROOT_IN_SOURCE_PATH) && !(root->uses & ROOT_MAPPED))
            return EXPANSION_TRIAL_WITHOUT_PATHS;
    }
    return hidden.by_pragma || hidden.by_assembler ? EXPANSION_TRIAL : EXPANSION_OF_MACROS;
}

bool c_leaks_in_expansion(struct path_review *review, struct span text,
                          enum expansion_kind *needs) {
    const struct input_set *set = review->set;
    if (review->rewrites_output && line_markers_name_old_root(review->relocation, text))
        return path_leak_found(review->cause, "its source names a checkout by its path", "", "");
    struct hidden hidden = {0};
    for (const struct input *input = set->inputs; input < set->inputs + set->count; input++) {
        if (input->kind != INPUT_FILE || !c_is_preprocessed(input->path))
            continue;
        AUTO(buffer) struct buffer source = {0};
        if (file_read(AT_FDCWD, input->path, MAX_SOURCE_BYTES, &source) < 0 ||
            leaks_in_text(review, buffer_span(&source), &hidden))
            return true;
    }
    if (leaks_in_text(review, text, &hidden))
        return true;
    *needs = kind_that_shows(review->relocation, hidden);
    return false;
}
