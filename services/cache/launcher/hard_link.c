#include "services/cache/launcher/hard_link.h"

#include <fcntl.h>
#include <sys/file.h>

#include "libs/base/cleanup.h"
#include "libs/base/error.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/launcher/file_attributes.h"

int hard_link_take(const char *path, int fd, const struct artifact *artifact,
                   bool is_linked_already, struct staged_file *file) {
    /* The lock comes before the count of links: all who link the file hold it. */
    struct stat stored;
    if (flock(fd, LOCK_EX | LOCK_NB) < 0 || fstat(fd, &stored) < 0)
        return negative_errno();
    if (stored.st_nlink != (is_linked_already ? 2U : 1U) || !file_attributes_can_copy(fd, file->fd))
        return -EBUSY;
    if (!artifact_is_in(artifact, fd))
        return -EBADMSG;
    char directory[PATH_MAX];
    path_format(directory, "%s", file->path);
    path_go_up(directory);
    AUTO(staged_file) struct staged_file link = {0};
    int r = file_attributes_copy(fd, file->fd);
    if (r < 0)
        return r;
    r = staged_file_link(&link, AT_FDCWD, directory, path);
    if (r < 0)
        return r;
    /* The daemon may have put another file under that name since it was checked. */
    struct stat linked;
    if (lstat(link.path, &linked) < 0 || !file_is_same(&linked, &stored))
        return -ESTALE;
    staged_file_cleanup(file);
    *file = link;
    link.path[0] = '\0';
    return 0;
}
