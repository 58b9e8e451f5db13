/* The digests of large, old binaries: the compiler, its libraries, the standard library.
 *
 * They come to hundreds of megabytes (over 350 for rustc), which a build's first compiles would
 * wait for. So an entry compares such a file by its stamp, and a thread hashes the file once the
 * build pauses, within a minute or so, or when the daemon stops. The digest is kept as a hint under
 * the stamp, for the day on which the file is installed anew with the same content. Safe for any
 * thread. */
#pragma once

#include "libs/base/digest.h"
#include "services/cache/action/stamp.h"
#include "services/cache/daemon/store/local_store.h"

struct toolchain_digests;
/* The store must outlive it. */
int toolchain_digests_new(struct local_store *store, const struct disk *disk,
                          struct toolchain_digests **ret);
/* First reads the files that are still waiting. Accepts NULL. */
void toolchain_digests_free(struct toolchain_digests *digests);

/* Returns true for a large, old binary whose stamp is a lasting proof, and queues it for hashing.
 * Until then it is compared by its stamp. */
bool toolchain_digests_defer(struct toolchain_digests *digests, const char *path,
                             const struct stamp *stamp);

/* The digest of the file that had this stamp, if it has been read. */
bool toolchain_digests_find(const struct toolchain_digests *digests, const struct stamp *stamp,
                            struct digest *ret);
/* The same, but reads the file now if need be. Fails if it has another stamp by now. */
bool toolchain_digests_get(struct toolchain_digests *digests, const char *path,
                           const struct stamp *stamp, struct digest *ret);
