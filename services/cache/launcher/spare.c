#include "services/cache/launcher/spare.h"

#include <fcntl.h>

#include "libs/base/cleanup.h"
#include "libs/base/error.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/action/layout.h"
#include "services/cache/launcher/file_attributes.h"
#include "services/cache/launcher/staged_output.h"

bool spare_would_fit(int stored_fd, const struct staged_file *file) {
    return file_attributes_can_copy(stored_fd, file->fd);
}

static int claim(const char *kiln_dir, const struct artifact *artifact, const char *new_path) {
    for (unsigned place = 0; place < SPARE_PLACES; place++) {
        char path[PATH_MAX];
        int r = path_format(path, "%s/%s", kiln_dir, spare_path_of(&artifact->digest, place).text);
        if (r < 0)
            return r;
        if (rename(path, new_path) == 0)
            return 0;
        if (errno != ENOENT)
            return negative_errno();
    }
    return -ENOENT;
}

int spare_take(const char *kiln_dir, const struct artifact *artifact, struct staged_file *file) {
    /* A name of its own, since ext4 flushes a file that is renamed over another. */
    char claimed[PATH_MAX];
    int r = path_format(claimed, "%s-spare", file->path);
    if (r < 0)
        return r;
    r = claim(kiln_dir, artifact, claimed);
    if (r < 0)
        return r;
    AUTO(staged_file)
    struct staged_file spare = {AT_FDCWD, .fd = file_open_plain(AT_FDCWD, claimed, 0)};
    path_format(spare.path, "%s", claimed);

    struct stat status;
    if (spare.fd < 0 || fstat(spare.fd, &status) < 0 || status.st_nlink != 1 ||
        !staged_output_verify(artifact, spare.fd))
        return -EBADMSG;
    if (!file_attributes_can_copy(spare.fd, file->fd))
        return -EXDEV;
    r = file_attributes_copy(spare.fd, file->fd);
    if (r < 0)
        return r;
    staged_file_cleanup(file);
    *file = spare;
    spare.path[0] = '\0';
    return 0;
}
