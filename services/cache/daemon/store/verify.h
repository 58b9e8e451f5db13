/* Reads every stored file, and removes those that are damaged. */
#pragma once

#include "services/cache/daemon/store/usage.h"

/* `dir_fd` is KILN_DIR. */
int verify_store(int dir_fd, struct verify_report *ret);
