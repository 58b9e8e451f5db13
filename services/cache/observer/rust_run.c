#include "services/cache/observer/rust_run.h"

#include <fcntl.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "services/cache/action/crates.h"
#include "services/cache/action/elf.h"

enum {
    MAX_SYMBOL_BYTES = 256 << 20,
};

int rust_run_add_search_paths(struct path_tree *tree, struct path_node *directory,
                              struct span arguments) {
    for (const char *at = NULL; (at = strings_next(arguments, at));) {
        const char *path = text_after(at, "-L");
        if (path && !*path)
            path = at = strings_next(arguments, at);
        if (!at)
            break;
        const char *indirect = path ? text_after(path, "dependency=") : NULL;
        struct resolution found;
        if (!path)
            continue;
        path = indirect ?: text_after(path, "crate=") ?: text_after(path, "all=") ?: text_after(path, "native=") ?: path;
        int r = path_tree_resolve(tree, directory, path, true, &found);
        if (r < 0)
            return r;
        if (found.node && found.complete)
            found.node->crate_search |= indirect ? SEARCH_INDIRECT : SEARCH_DIRECT;
    }
    return 0;
}

static int set_filter(struct path_tree *tree, struct path_node *directory) {
    AUTO(buffer) struct buffer filter = {0};
    buffer_printf(&filter, "/");
    for (const struct path_node *node = tree->root; node; node = node->next) {
        const char *name = path_basename(node->path);
        if (!crate_is_file_name(name))
            continue;
        if (node->own && node->parent == directory)
            crate_filter_exclude(&filter, name);
        else if (node->is_crate)
            crate_filter_add(&filter, name, directory->crate_search == SEARCH_INDIRECT);
    }
    if (!filter.failed)
        directory->filter = arena_strdup(&tree->arena, (const char *)filter.data);
    return directory->filter ? 0 : -ENOMEM;
}

int rust_run_set_filters(struct path_tree *tree) {
    int r = 0;
    for (struct path_node *node = tree->root; node && r == 0; node = node->next)
        if (node->listed_for_crates && !node->listed)
            r = set_filter(tree, node);
    return r;
}

static const char *const machine_functions[] = {
    "gethostname", "gethostid",         "uname",  "getuid",
    "geteuid",     "getlogin*",         "getgid", "getegid",
    "getgroups",   "sched_getaffinity", "isatty", NULL,
};

static bool read_symbol_names(void *context, int fd, const char *name, const Elf64_Shdr *section) {
    struct buffer *names = context;
    if (strcmp(name, ".dynstr") != 0 || section->sh_size > MAX_SYMBOL_BYTES)
        return false;
    void *room = buffer_reserve(names, section->sh_size);
    if (!room || pread(fd, room, section->sh_size, (off_t)section->sh_offset) < 0)
        return false;
    names->size = section->sh_size;
    return true;
}

void rust_run_add_file(struct rust_run *run, struct path_node *file) {
    file->is_crate = crate_is_file_name(path_basename(file->path));
    if (!text_ends_with(file->path, ".so"))
        return;
    AUTO(fd) int fd = open(file->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    AUTO(buffer) struct buffer names = {0};
    if (elf_find_section(fd, read_symbol_names, &names) <= 0 ||
        !span_contains(buffer_span(&names), "__rustc_proc_macro_decls_"))
        return;
    file->is_macro = run->has_macros = true;
    /* No call shows a walk through all variables, but a macro that can make one imports the array,
     * or the standard library's function for it. */
    static const char array[] = "\0environ";
    run->walks_environment |= memmem(names.data, names.size, array, sizeof(array)) ||
                              span_contains(buffer_span(&names), "3env4vars") ||
                              span_contains(buffer_span(&names), "3env7vars_os");
    /* What asks for the host or the user must stay on this machine, as such a run does. */
    for (const char *name = NULL; (name = strings_next(buffer_span(&names), name));)
        run->walks_environment |= text_matches_any(name, machine_functions);
}

bool rust_run_can_stat_descriptor(const struct path_tree *tree) {
    static const char *const functions[] = {"4File8metadata", NULL};
    for (struct path_node *node = tree->root; node; node = node->next) {
        if (!node->is_macro || node->is_blind_macro)
            continue;
        AUTO(fd) int fd = open(node->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        node->is_blind_macro = elf_section_has(fd, ".strtab", functions) == 0;
        if (!node->is_blind_macro)
            return true;
    }
    return false;
}
