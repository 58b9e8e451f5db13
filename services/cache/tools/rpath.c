#include "services/cache/tools/rpath.h"

#include <fcntl.h>
#include <strings.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"

enum {
    MAX_SETTINGS_BYTES = 16 << 20,
};

/* Appends each word that the linker gets, with its NUL. */
static void list_linker_words(const struct command *command, struct buffer *out) {
    for (char *const *at = command->arguments; *at; at++) {
        const char *list = text_after(*at, "-Wl,");
        if (strcmp(*at, "-Xlinker") == 0)
            continue;
        for (const char *rest = list ?: *at; *rest; rest++)
            buffer_append(out, list && *rest == ',' ? "" : rest, 1);
        buffer_append(out, "", 1);
    }
}

/* Appends the directories, each followed by a colon. */
static void list_rpaths(const struct command *command, struct buffer *out) {
    static const char *const options[] = {"-rpath", "--rpath", "-R", NULL};
    AUTO(buffer) struct buffer words = {0};
    list_linker_words(command, &words);
    if (words.failed)
        return;
    const char *previous = "";
    for (const char *word = NULL; (word = strings_next(buffer_span(&words), word));
         previous = word) {
        const char *value = text_matches_any(previous, options) ? word : NULL;
        value = value ?: text_after(word, "-rpath=") ?: text_after(word, "--rpath=");
        value = value ?: text_after(word, "-R/") ? word + strlen("-R") : NULL;
        if (value)
            buffer_printf(out, "%s:", value);
    }
}

/* Gives the top of the build tree that holds `directory`, and the text of its settings. */
static bool find_build_tree(const char *directory, char *ret_top, struct buffer *ret_settings) {
    path_format(ret_top, "%s", directory);
    do {
        char path[PATH_MAX];
        if (path_format(path, "%s/CMakeCache.txt", ret_top) == 0 && access(path, F_OK) == 0)
            return file_read(AT_FDCWD, path, MAX_SETTINGS_BYTES, ret_settings) >= 0;
    } while (path_go_up(ret_top));
    return false;
}

/* With the setting on already, or with a path from the user's own flags or from the installed
 * program's, the setting changes nothing. */
static bool is_set_by_user(struct span settings, const char *rpath) {
    AUTO(buffer) struct buffer copy = {0};
    buffer_append(&copy, settings.data, settings.size);
    buffer_append(&copy, "", 1);
    if (copy.failed)
        return true;
    for (char *rest = (char *)copy.data, *line; (line = strsep(&rest, "\n"));) {
        const char *equals = strchr(line, '=');
        if (!equals || strchr("/#", *line))
            continue;
        if (text_after(line, "CMAKE_BUILD_RPATH_USE_ORIGIN:") &&
            strcasecmp(equals + 1, "off") != 0 && text_is_on(equals + 1))
            return true;
        if (strcasestr(line, "rpath") && strstr(equals, rpath))
            return true;
    }
    return false;
}

enum rpath_kind rpath_judge(const struct command *command, const char *directory,
                            const struct roots *roots) {
    AUTO(buffer) struct buffer list = {0};
    list_rpaths(command, &list);
    /* Linkers take this where the command has none. */
    const char *run_path = getenv("LD_RUN_PATH");
    if (list.size == 0 && !command->preprocesses && run_path) {
        size_t unused;
        bool has_root = roots_find(roots, span_of_text(run_path), &unused);
        return has_root ? RPATH_IN_ROOT : RPATH_OUTSIDE_ROOTS;
    }
    if (list.size == 0 || list.failed)
        return RPATH_OUTSIDE_ROOTS;
    char top[PATH_MAX];
    AUTO(buffer) struct buffer settings = {0};
    bool may_be_relative =
        find_build_tree(directory, top, &settings) && !span_contains(buffer_span(&list), "$ORIGIN");
    enum rpath_kind kind = RPATH_OUTSIDE_ROOTS;
    for (char *rest = (char *)list.data, *rpath; (rpath = strsep(&rest, ":"));) {
        if (rpath[0] != '/' || roots_index_above(roots, rpath) < 0)
            continue;
        if (!may_be_relative || !path_below(rpath, top) ||
            is_set_by_user(buffer_span(&settings), rpath))
            return RPATH_IN_ROOT;
        kind = RPATH_IN_BUILD_TREE;
    }
    return kind;
}
