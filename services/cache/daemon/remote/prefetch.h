/* Gets what the latest such build has used, while this one starts.
 *
 * 1. The lists of this branch and of the main one are asked for side by side (used_list.h).
 * 2. As the packs come, a few threads download the entries' artifacts into the local store, in
 *    batches and in the order of need, up to a limit on bytes. Large ones come last.
 * 3. Another hashes the large files that the entries name, which are the toolchain.
 *
 * It judges nothing. Each entry is validated when a command asks for it (remote_fetch.h). */
#pragma once

#include "services/cache/daemon/remote/prefetch_options.h"

struct prefetch;
int prefetch_start(const struct prefetch_options *options, struct prefetch **ret);
/* It begins nothing more, and breaks off large downloads. These three accept NULL. */
void prefetch_stop(struct prefetch *prefetch);
bool prefetch_has_ended(const struct prefetch *prefetch);
/* Waits for the calls under way. */
void prefetch_free(struct prefetch *prefetch);
