#include "services/cache/action/ownership.h"

#include <errno.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "libs/base/text.h"

bool file_has_attributes(const char *path) {
    char names[256];
    ssize_t size = llistxattr(path, names, sizeof(names));
    if (size < 0)
        return errno == ERANGE;
    for (const char *name = NULL; (name = strings_next((struct span){names, (size_t)size}, name));)
        if (strcmp(name, "security.selinux") != 0)
            return true;
    return false;
}

uint64_t ownership_of(const char *path) {
    struct stat status;
    if (lstat(path, &status) < 0)
        return 0;
    int64_t facts[] = {
        status.st_uid == geteuid() ? -1 : (int64_t)status.st_uid,
        status.st_gid == getegid() ? -1 : (int64_t)status.st_gid,
        !S_ISDIR(status.st_mode) && status.st_nlink > 1,
        file_has_attributes(path),
    };
    uint64_t summary;
    memcpy(&summary, checksum_of((struct span){facts, sizeof(facts)}).bytes, sizeof(summary));
    return summary;
}

void ownership_require(struct input *input, uint64_t ownership) {
    input->flags |= INPUT_OWNERSHIP_COUNTS;
    memcpy(input->status.bytes + sizeof(ownership), &ownership, sizeof(ownership));
}

bool ownership_matches(const struct input *input) {
    uint64_t then;
    memcpy(&then, input->status.bytes + sizeof(then), sizeof(then));
    return !(input->flags & INPUT_OWNERSHIP_COUNTS) || ownership_of(input->path) == then;
}
