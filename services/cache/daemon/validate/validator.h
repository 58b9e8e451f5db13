/* Compares a whole input set with how things are now. Every entry passes this before it is used,
 * whichever source it comes from. The cheap checks come first:
 *
 * 1. The conditions and the variables, which need no system call.
 * 2. The source file, which differs most often.
 * 3. Directories, links and absent paths. A directory whose stamp is unchanged still has the same
 *    names, so one stat covers all the absent paths and links in it.
 * 4. The other files. One whose stamp is unchanged is not read; any other is hashed.
 *
 * Entries carry their inputs' stamps, so after a restart the first hit hashes nothing, not even a
 * compiler of 100 MB. Each hit calls stat anew, and no watcher remembers the answers, because
 * inotify misses writes through mmap. */
#pragma once

#include "services/cache/action/protocol.h"
#include "services/cache/daemon/store/counters.h"
#include "services/cache/daemon/validate/input_check.h"

/* Fills in a zeroed validator, which needs its cleanup also after a failure. The store must outlive
 * it. */
int validator_init(struct validator *validator, const struct disk *disk, struct local_store *store);
void validator_cleanup(struct validator *validator);

/* Whether the run would find the same today. Brings the set's stamps up to date where only they
 * have changed, and adds its time to the tally's three phases of checking. */
bool validator_matches(const struct validator *validator, struct input_set *set,
                       const struct query *query, struct tally *tally);

/* Names the first difference of a set that does not match. */
void validator_explain(const struct validator *validator, struct input_set *set,
                       const struct query *query, struct cause *ret);
