/* Outputs and diagnostics, stored by content. Launchers read the files themselves, and verify them.
 * `dir_fd` is KILN_DIR. */
#pragma once

#include "services/cache/action/result.h"

/* local_store.h describes these. */
int artifact_store_put_output(int dir_fd, const struct output *output, bool may_link);
int artifact_store_put_bytes(int dir_fd, struct span bytes, struct artifact *ret);
int artifact_store_open(int dir_fd, const struct artifact *artifact);
int artifact_store_check(int dir_fd, const struct artifact *artifact);
bool artifact_store_reuse(int dir_fd, const struct artifact *artifact);
int artifact_store_unshare(int dir_fd, const char *path);
