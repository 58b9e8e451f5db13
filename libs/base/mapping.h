/* A whole file in memory, to be read. Zero is an empty one; AUTO(mapping) releases one. */
#pragma once

#include "libs/base/buffer.h"

struct mapping {
    struct span bytes;
};

/* These return a negative errno, which is -EINVAL for what is no regular file. */
int mapping_of_fd(int fd, struct mapping *ret);
int mapping_of_path(const char *path, struct mapping *ret);
void mapping_cleanup(struct mapping *mapping);
