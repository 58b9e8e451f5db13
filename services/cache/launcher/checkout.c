#include "services/cache/launcher/checkout.h"

#include <fcntl.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/tools/project_files.h"

#define SOURCE_ALIAS "/kiln-source"
#define BUILD_ALIAS "/kiln-build"

static bool has_any(const char *directory, const char *const *names) {
    char path[PATH_MAX];
    for (; *names; names++)
        if (path_format(path, "%s/%s", directory, *names) == 0 && access(path, F_OK) == 0)
            return true;
    return false;
}

static bool is_repository(const char *directory) {
    static const char *const names[] = {".git", ".hg", ".jj", ".svn", NULL};
    /* A repository of dotfiles holds no one project, and a submodule is only part of one. */
    if (!has_any(directory, names) || strcmp(directory, getenv("HOME") ?: "") == 0)
        return false;
    char path[PATH_MAX];
    AUTO(buffer) struct buffer link = {0};
    return path_format(path, "%s/.git", directory) < 0 ||
           file_read(AT_FDCWD, path, PATH_MAX, &link) < 0 ||
           !span_contains(buffer_span(&link), "/modules/");
}

/* The nearest repository above `start`; else the top of the nearest unbroken run of directories
 * that belong to a build system. */
static bool find_top(const char *start, char *ret) {
    char directory[PATH_MAX];
    path_format(directory, "%s", start);
    bool is_found = false;
    bool has_ended = false;
    for (; directory[1]; path_go_up(directory)) {
        if (is_repository(directory))
            return path_format(ret, "%s", directory) == 0;
        if (!has_ended && (has_any(directory, project_files) || has_any(directory, build_files)))
            is_found = path_format(ret, "%s", directory) == 0;
        else
            has_ended = is_found;
    }
    return is_found;
}

void checkout_find_files(const struct command *command, struct checkout *ret) {
    if (!command->source || file_locate(command->source, ret->source) < 0)
        ret->source[0] = '\0';
    if (!command->output || file_locate(command->output, ret->output) < 0)
        ret->output[0] = '\0';
}

/* Keeps the outer of two that nest, or the first if that was given. */
static void add_root(struct checkout *checkout, const char *path, bool keeps_first) {
    struct roots *roots = &checkout->roots;
    if (path[0] != '/' || !path[1] || (roots->count && path_below(path, checkout->paths[0])))
        return;
    if (roots->count && path_below(checkout->paths[0], path)) {
        if (keeps_first)
            return;
        roots->count = 0;
    }
    path_format(checkout->paths[roots->count], "%s", path);
    roots->items[roots->count] = (struct root){checkout->paths[roots->count], 0};
    roots->count++;
}

/* Cuts `path` down to the directory that holds `other` too. */
static void widen_to(char *path, const char *other) {
    while (!path_below(other, path) && path_go_up(path))
        continue;
}

static void add_source_root(const struct command *command, const char *directory,
                            struct checkout *checkout) {
    char root[PATH_MAX];
    char top[PATH_MAX];
    path_format(root, "%s", checkout->source[0] ? checkout->source : directory);
    if (checkout->source[0])
        path_go_up(root);
    if (checkout->homes.hold_source ||
        (command->rules->registry_files && has_any(directory, command->rules->registry_files)))
        return;
    bool has_top = find_top(root, top);
    if (has_top)
        path_format(root, "%s", top);
    /* A relative path ties the two directories together. */
    if (!has_top || (command->source && command->source[0] != '/'))
        widen_to(root, directory);
    add_root(checkout, root, false);
}

static bool is_probe_directory(const char *directory) {
    const char *start = path_basename(directory);
    if (start > directory + 1)
        for (start--; start[-1] != '/';)
            start--;
    return text_matches_any(start, probe_directories);
}

/* Its name is another in each run, so it must be a root even if it lies in the checkout. */
static void add_probe_roots(const struct command *command, const char *directory,
                            struct checkout *checkout) {
    if (checkout->source[0] && !path_below(checkout->source, directory))
        add_source_root(command, directory, checkout);
    if (roots_index_above(&checkout->roots, directory) >= 0)
        checkout->roots.count = 0;
    add_root(checkout, directory, false);
}

static void add_own_roots(const struct command *command, const char *directory,
                          struct checkout *checkout) {
    char path[PATH_MAX];
    char top[PATH_MAX];
    if (is_probe_directory(directory)) {
        add_probe_roots(command, directory, checkout);
        return;
    }
    const char *given = getenv("KILN_ROOT");
    bool is_given = given && *given && realpath(given, path);
    if (is_given)
        add_root(checkout, path, false);
    else
        add_source_root(command, directory, checkout);

    if (!command->output_directory || !realpath(command->output_directory, path))
        path_format(path, "%s", directory);
    if (!checkout->roots.count || !path_below(path, checkout->paths[0]))
        add_root(checkout, find_top(path, top) ? top : path, is_given);
}

static void add_home(const char *path, const char *directory, struct checkout *checkout) {
    struct roots *roots = &checkout->roots;
    for (size_t i = 0; i < roots->count; i++)
        if (path_below(path, checkout->paths[i]) || path_below(checkout->paths[i], path))
            return;
    bool is_worked_in = path_below(directory, path) || path_below(checkout->source, path);
    path_format(checkout->paths[roots->count], "%s", path);
    roots->items[roots->count] =
        (struct root){checkout->paths[roots->count], is_worked_in ? 0 : ROOT_IS_HOME};
    roots->count++;
}

void checkout_find_roots(const struct command *command, const char *program, const char *directory,
                         struct checkout *checkout) {
    struct homes *homes = &checkout->homes;
    checkout->roots.count = homes->count = 0;
    homes->hold_source = false;
    if (program && command->rules->find_homes)
        command->rules->find_homes(command, program, directory, homes);
    add_own_roots(command, directory, checkout);
    for (size_t i = 0; i < homes->count; i++)
        add_home(homes->items[i].path, directory, checkout);
}

/* Of two maps that match, the later prevails, and C compilers compare them as strings. Otherwise
 * the order must not depend on the paths, or the commands of two checkouts would differ. */
static size_t rank_of(const struct roots *roots, size_t index) {
    size_t rank = 0;
    for (size_t i = 0; i < roots->count; i++)
        rank += i != index && text_after(roots->items[index].path, roots->items[i].path);
    return rank;
}

static const char *alias_of(const struct checkout *checkout, size_t index) {
    const char *path = checkout->paths[index];
    for (size_t i = 0; i < checkout->homes.count; i++)
        if (strcmp(path, checkout->homes.items[i].path) == 0)
            return checkout->homes.items[i].alias;
    return index > 0 || (has_any(path, build_files) && !has_any(path, source_files)) ? BUILD_ALIAS
                                                                                     : SOURCE_ALIAS;
}

/* Returns the new end of the words, or NULL. */
static char **add_maps(const struct checkout *checkout, const struct command *command, size_t index,
                       char **end, struct arena *arena) {
    const char *path = checkout->paths[index];
    /* A map could not say where such a path ends. */
    if (strchr(path, '='))
        return end;
    for (const char *const *option = command->rules->remap_options(command, path); *option;
         option++) {
        char flag[PATH_MAX];
        if (path_format(flag, "%s=%s=%s", *option, path, alias_of(checkout, index)) < 0)
            return NULL;
        *end = arena_strdup(arena, flag);
        if (!*end++)
            return NULL;
    }
    return end;
}

char **checkout_remap(const struct checkout *checkout, const struct command *command, char **argv,
                      struct arena *arena) {
    const struct roots *roots = &checkout->roots;
    size_t count = 0;
    while (argv[count])
        count++;
    char **words = arena_new_array(arena, count + 2 * MAX_ROOTS + 1, sizeof(*words));
    size_t name_count = command_count_names(argv);
    if (!words || name_count == 0 || !command->rules->remap_options)
        return NULL;
    char **end = mempcpy(words, argv, name_count * sizeof(*words));
    argv += name_count;
    for (size_t rank = 0; rank < roots->count; rank++)
        for (size_t i = 0; end && i < roots->count; i++)
            if (rank_of(roots, i) == rank)
                end = add_maps(checkout, command, i, end, arena);
    if (!end)
        return NULL;
    while (*argv)
        *end++ = *argv++;
    return words;
}
