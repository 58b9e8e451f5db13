/* Copies one local entry to a shared store. */
#pragma once

#include "services/cache/daemon/remote/remote.h"
#include "services/cache/daemon/validate/validator.h"

struct publication {
    struct digest local_key;
    struct digest identity;
    struct digest remote_key;
    bool is_proof; /* a moved entry, whose result has been published already */
};

/* `dir_fd` is KILN_DIR. Returns -ESTALE if the entry or its files have gone here meanwhile or do
 * not have their digests, and -EACCES if the store takes none from this client. Adds the bytes that
 * it sent to the tally. */
int publish_entry(struct reapi *reapi, int dir_fd, const struct validator *validator,
                  const struct publication *publication, struct tally *tally, struct error *err);
