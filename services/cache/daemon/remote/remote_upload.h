/* Copies one local entry to a shared store (remote_entry.h).
 *
 * 1. It is checked once more (outgoing_entry.h).
 * 2. The entry, and those of its artifacts that the store lacks, are uploaded as blobs.
 * 3. Only then is the entry added to the command's manifest, where others can find it. */
#pragma once

#include "services/cache/daemon/entry_source.h"
#include "services/cache/daemon/remote/remote.h"
#include "services/cache/daemon/store/local_store.h"
#include "services/cache/daemon/validate/validator.h"

struct upload {
    struct entry_use use;
    bool is_proof; /* an imported entry, whose result has been published already */
};

/* Returns -ESTALE if the entry or its files have gone here meanwhile or do not have their digests,
 * and -EACCES if the shared store takes none from this client. Adds the bytes that it sent to the
 * tally. */
int remote_upload(struct reapi *reapi, struct local_store *store, const struct validator *validator,
                  const struct upload *upload, struct tally *tally, struct error *err);
