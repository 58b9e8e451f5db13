/* Outputs and diagnostics, stored by content. Launchers read the files themselves, and verify them.
 * `dir_fd` is KILN_DIR. */
#pragma once

#include "services/cache/action/result.h"
#include "services/cache/daemon/validate/metadata_cache.h"

/* Copies the output, or with `may_link` links it where that pays, and fills in its artifact.
 * Returns -ESTALE if it is no longer as the tool left it. */
int artifact_store_put_output(int dir_fd, struct metadata_cache *metadata, bool may_link,
                              struct output *output);
int artifact_store_put_bytes(int dir_fd, struct span bytes, struct artifact *ret);

/* These thaw a cold file. They return -ENOENT if it is gone, or -EBADMSG if they find it damaged;
 * only the second reads it. */
int artifact_store_open(int dir_fd, const struct artifact *artifact);
int artifact_store_check(int dir_fd, const struct artifact *artifact);

/* Whether it is there, intact, and not some build's output as well. That counts as a use. */
bool artifact_store_reuse(int dir_fd, const struct artifact *artifact);

/* If `path` is a stored file on loan, gives the store a copy of its own. */
int artifact_store_unshare(int dir_fd, const char *path);
