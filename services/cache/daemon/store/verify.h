/* Reads every stored file, and removes those that are damaged. */
#pragma once

#include "services/cache/daemon/store/store_files.h"

struct verdict {
    struct usage checked;
    struct usage damaged;
};

/* `dir_fd` is KILN_DIR. */
int verify_store(int dir_fd, struct verdict *ret);
