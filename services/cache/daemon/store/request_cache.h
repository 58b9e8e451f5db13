/* The entry lists of recent commands, in bounded memory. Safe for any thread.
 *
 * A list is taken out while in use, so it needs no lock of its own. Whoever asks for it meanwhile
 * gets a second copy from disk. */
#pragma once

#include "services/cache/daemon/store/entry_list.h"

struct request_cache;
int request_cache_new(int dir_fd, size_t max_bytes, struct request_cache **ret);
void request_cache_free(struct request_cache *cache);
DEFINE_AUTO(request_cache)

/* The caller owns the list. An unknown command has one with no entries. */
int request_cache_take(struct request_cache *cache, const struct digest *key,
                       struct entry_list **ret);

/* Takes the list back. If there are two copies, one that has a new entry wins. */
void request_cache_return(struct request_cache *cache, struct entry_list *list, bool has_new_entry);

void request_cache_clear(struct request_cache *cache);
