#include "services/cache/launcher/tree_places.h"

#include <fcntl.h>
#include <stdio.h>

#include "libs/base/cleanup.h"
#include "libs/base/error.h"
#include "libs/base/text.h"

void placing_cleanup(struct placing *placing) {
    free(placing->progress);
    vector_cleanup(&placing->hidden_directories);
    fd_cleanup(&placing->directory_fd);
}

static int open_directory(char *path) {
    AUTO(fd) int fd = open("/", O_PATH | O_CLOEXEC);
    for (char *rest = path + 1, *name; fd >= 0 && (name = strsep(&rest, "/")) && *name;) {
        AUTO(fd) int parent_fd = MOVE_FD(fd);
        fd = openat(parent_fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    }
    return fd < 0 ? negative_errno() : MOVE_FD(fd);
}

void place_name_temporary(size_t index, char *ret, size_t size) {
    snprintf(ret, size, ".kiln-%d-%zu", getpid(), index);
}

size_t place_locate(const struct placing *placing, const char *path, char *ret) {
    VECTOR_EACH (index, &placing->hidden_directories) {
        const char *directory = placing->tree->changes.items[*index].path;
        const char *rest = placing->progress[*index] == HIDDEN ? path_below(path, directory) : NULL;
        if (!rest)
            continue;
        char name[sizeof(((struct place *)NULL)->temporary)];
        place_name_temporary(*index, name, sizeof(name));
        if (path_format(ret, "%.*s%s%s", (int)(path_basename(directory) - directory), directory,
                        name, rest) < 0)
            *ret = '\0';
        return *index;
    }
    path_format(ret, "%s", path);
    return SIZE_MAX;
}

int find_place(struct placing *placing, size_t index, struct place *ret) {
    const struct change *change = &placing->tree->changes.items[index];
    char directory[PATH_MAX];
    path_format(directory, "%s", change->path);
    path_go_up(directory);
    if (placing->directory_fd < 0 || strcmp(directory, placing->directory) != 0) {
        path_format(placing->directory, "%s", directory);
        fd_cleanup(&placing->directory_fd);
        placing->is_directory_hidden =
            place_locate(placing, placing->directory, directory) != SIZE_MAX;
        placing->directory_fd = *directory ? open_directory(directory) : -ENAMETOOLONG;
    }
    *ret = (struct place){change, &placing->progress[index], placing->directory_fd,
                          .name = path_basename(change->path)};
    place_name_temporary(index, ret->temporary, sizeof(ret->temporary));
    return ret->dir_fd < 0 ? ret->dir_fd : 0;
}

int visit_places(struct placing *placing, place_visitor *visit, bool is_backwards) {
    size_t count = placing->tree->changes.count;
    for (size_t i = 0; i < count; i++) {
        struct place place;
        int r = find_place(placing, is_backwards ? count - 1 - i : i, &place);
        if (r < 0)
            return r;
        r = visit(placing, &place);
        if (r < 0)
            return r;
    }
    return 0;
}
