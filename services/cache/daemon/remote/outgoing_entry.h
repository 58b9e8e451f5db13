/* Makes a local entry ready to leave this machine. */
#pragma once

#include "services/cache/daemon/entry_source.h"
#include "services/cache/daemon/store/local_store.h"
#include "services/cache/daemon/validate/validator.h"

/* Hashes its input files again, since a wrong digest would mislead every machine, and appends it
 * to `encoded` in the form of remote_entry.h. Returns -ESTALE if the entry has gone meanwhile, or a
 * file does not have its digest. */
int remote_entry_prepare(struct local_store *store, const struct validator *validator,
                         const struct entry_use *use, struct entry **ret, struct buffer *encoded);
/* The same bytes with no check, to find out whether a shared store has them. */
int remote_entry_recall(struct local_store *store, const struct validator *validator,
                        const struct entry_use *use, struct buffer *encoded);
