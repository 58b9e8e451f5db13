#include "services/cache/tools/rust/crates.h"

#include <fcntl.h>
#include <unistd.h>

#include "libs/base/text.h"

bool crate_is_file_name(const char *name) {
    return text_after(name, "lib") &&
           (text_ends_with(name, ".rlib") || text_ends_with(name, ".rmeta") ||
            text_ends_with(name, ".so"));
}

void crate_filter_add(struct buffer *filter, const char *name, bool is_indirect) {
    size_t length = is_indirect ? (size_t)(strrchr(name, '.') + 1 - name) : strcspn(name, "-.");
    buffer_printf(filter, "%.*s/", (int)length, name);
}

void crate_filter_exclude(struct buffer *filter, const char *name) {
    buffer_printf(filter, "!%s/", name);
}

static bool has_metadata_beside(int dir_fd, const char *name) {
    char metadata[PATH_MAX];
    return text_ends_with(name, ".rlib") &&
           path_format(metadata, "%.*s.rmeta", (int)(strrchr(name, '.') - name), name) == 0 &&
           faccessat(dir_fd, metadata, F_OK, 0) == 0;
}

bool crate_filter_admits(const char *filter, int dir_fd, const char *name) {
    if (!crate_is_file_name(name))
        return false;
    bool is_admitted = false;
    for (const char *end; (end = strchr(filter, '/')); filter = end + 1) {
        size_t length = (size_t)(end - filter);
        if (*filter == '!' && strncmp(filter + 1, name, length - 1) == 0 && !name[length - 1])
            return false;
        is_admitted |= length > 0 && strncmp(filter, name, length) == 0;
    }
    return is_admitted && !has_metadata_beside(dir_fd, name);
}
