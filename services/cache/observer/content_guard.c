#include "services/cache/observer/content_guard.h"

#include <fcntl.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"

void content_guard(const struct recorder_options *options, struct path_node *node) {
    if (node->is_guarded || !path_node_is(node, S_IFREG))
        return;
    node->is_guarded = true;
    AUTO(fd) int fd = file_open_plain(AT_FDCWD, node->path, 0);
    if (fd >= 0 && options->disk->arm(fd, &node->stamp, options->disk->now_ns(), false))
        return;
    /* A writer could change the file and change it back. */
    if (fd < 0 || stamp_has_writer(fd))
        node->unstable = true;
    else if (options->digest)
        node->unstable |=
            options->digest(options->context, node->path, &node->stamp, &node->before.digest) < 0;
}
