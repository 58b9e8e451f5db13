/* Artifacts on their way from a shared store into the local one. */
#pragma once

#include <stdatomic.h>

#include "libs/base/vector.h"
#include "libs/reapi/client.h"
#include "services/cache/daemon/store/local_store.h"
#include "services/cache/daemon/validate/validator.h"

/* Set the first three, and leave the rest zero. AUTO(artifact_downloads) releases one. */
struct artifact_downloads {
    struct local_store *store;
    const struct validator *validator;
    const atomic_bool *stop;         /* once it is set, the downloads fail; may be NULL */
    VECTOR(struct reapi_blob) blobs; /* to be downloaded by the caller */
    uint64_t bytes;
};

void artifact_downloads_cleanup(struct artifact_downloads *downloads);

/* The sizes come from another machine, so their sum is INT64_MAX rather than wrapping. */
uint64_t artifacts_total_size(const struct artifact *artifacts, size_t count);

/* Returns -ENOSPC if the disk cannot take it. */
int artifact_downloads_add(struct artifact_downloads *downloads, const struct artifact *artifact);
/* Stores those that have come. Returns the first failure, and adds up the bytes of the others. */
int artifact_downloads_commit(struct artifact_downloads *downloads, uint64_t *bytes,
                              struct error *err);
