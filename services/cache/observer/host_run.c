#include "services/cache/observer/host_run.h"

#include "libs/base/cleanup.h"
#include "libs/base/text.h"

int host_run_add_search_paths(const struct host_rules *host, struct path_tree *tree,
                              struct path_node *directory, struct span arguments) {
    const char *at = NULL;
    bool is_indirect;
    for (const char *path; (path = host->next_search_directory(arguments, &at, &is_indirect));) {
        struct resolution found;
        int r = path_tree_resolve(tree, directory, path, true, &found);
        if (r < 0)
            return r;
        if (found.node && found.complete)
            found.node->library_search |= is_indirect ? SEARCH_INDIRECT : SEARCH_DIRECT;
    }
    return 0;
}

static int set_filter(const struct host_rules *host, struct path_tree *tree,
                      struct path_node *directory) {
    AUTO(buffer) struct buffer filter = {0};
    buffer_printf(&filter, "/");
    for (const struct path_node *node = tree->root; node; node = node->next) {
        const char *name = path_basename(node->path);
        if (!host->is_library_name(name))
            continue;
        if (node->changed_by_run && node->parent == directory)
            host->filter_exclude(&filter, name);
        else if (node->is_library)
            host->filter_add(&filter, name, directory->library_search == SEARCH_INDIRECT);
    }
    if (!filter.failed)
        directory->filter = arena_strdup(&tree->arena, (const char *)filter.data);
    return directory->filter ? 0 : -ENOMEM;
}

int host_run_set_filters(const struct host_rules *host, struct path_tree *tree) {
    for (struct path_node *node = tree->root; node; node = node->next) {
        if (!node->listed_for_libraries || node->listed)
            continue;
        int r = set_filter(host, tree, node);
        if (r < 0)
            return r;
    }
    return 0;
}

void host_run_add_file(const struct host_rules *host, struct host_run *run,
                       struct path_node *file) {
    file->is_library = host->is_library_name(path_basename(file->path));
    bool reads_all = false;
    if (!host->is_guest(file->path, &reads_all))
        return;
    file->is_guest = run->has_guests = true;
    run->walks_environment |= reads_all;
}

bool host_run_can_stat_descriptor(const struct host_rules *host, const struct path_tree *tree) {
    for (struct path_node *node = tree->root; node; node = node->next) {
        if (!node->is_guest || node->is_blind_guest)
            continue;
        if (host->guest_can_stat_descriptor(node->path))
            return true;
        node->is_blind_guest = true;
    }
    return false;
}
