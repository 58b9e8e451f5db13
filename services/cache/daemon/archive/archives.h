/* Archives carry what one CI job has used to the next job, on another machine.
 *
 * 1. Each hit and each stored run is noted in a log (use_log.h).
 * 2. An export writes the entries of that log as a shared store would get them (export.h).
 * 3. An import keeps them under their shared keys, apart from the local entries (import.h).
 * 4. This source offers them as entries of another machine. So they pass the same validator and the
 *    same allowlist of outputs as a shared store's, and only a hit makes one a local entry. */
#pragma once

#include "services/cache/daemon/archive/use_log.h"
#include "services/cache/daemon/store/local_store.h"
#include "services/cache/daemon/validate/validator.h"

/* Its owner calls use_log_save and use_log_cleanup. */
struct archives {
    struct entry_source source;
    struct local_store *store;
    const struct validator *validator;
    uint64_t max_size_bytes; /* of the store; 0 for no limit */
    struct use_log uses;
};

/* `dir_fd` is KILN_DIR. It, the store and the validator must outlive the result. */
struct archives archives_of(int dir_fd, struct local_store *store,
                            const struct validator *validator, uint64_t max_size_bytes);

/* An audit has found a result of that command wrong. No imported entry serves it from now on. */
void archives_retire(struct archives *archives, const struct search *search);
