#include "services/cache/launcher/fakeroot.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "libs/base/file.h"
#include "libs/base/text.h"

#define OWN_NAME "libfakeroot"

static int refuse_other_file(void *context, int dir_fd, const char *name, int type) {
    return text_after(name, OWN_NAME) ? 0 : -EEXIST;
}

/* The loader looks there for every library, so it must hold none but fakeroot's. */
static bool is_own_directory(const char *path) {
    if (strcmp(path_basename(path), OWN_NAME) != 0)
        return false;
    int r = directory_visit(AT_FDCWD, path, refuse_other_file, NULL);
    return r >= 0 || r == -ENOENT;
}

static bool is_own_library(const char *path) {
    return text_after(path_basename(path), OWN_NAME);
}

/* fakeroot puts its own items first. */
static const char *skip_items(const char *list, bool (*is_own)(const char *item)) {
    for (;;) {
        char item[PATH_MAX];
        size_t length = strcspn(list, ":");
        if (path_format(item, "%.*s", (int)length, list) < 0 || strchr(item, ' ') || !is_own(item))
            return list;
        list += length + (list[length] == ':');
    }
}

const char *fakeroot_leave_out(const char *entry) {
    const char *libraries = text_after(entry, "LD_PRELOAD=");
    const char *list = libraries ?: text_after(entry, "LD_LIBRARY_PATH=");
    if (!list)
        return entry;
    const char *rest = skip_items(list, libraries ? is_own_library : is_own_directory);
    if (rest == list)
        return entry;
    if (!*rest)
        return NULL;
    char *kept;
    return asprintf(&kept, "%.*s%s", (int)(list - entry), entry, rest) < 0 ? entry : kept;
}
