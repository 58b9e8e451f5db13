/* Serves a command from an entry of another checkout, on this machine or another.
 *
 * Entries are kept under the exact command. A list of siblings (hint_list.h), under the command
 * with marks for its roots, holds the keys of the same command elsewhere. An entry that is adopted
 * is moved to this checkout, and from then on is an entry like any other. */
#pragma once

#include "services/cache/action/expansion.h"
#include "services/cache/daemon/store/entry_list.h"
#include "services/cache/daemon/validate/validator.h"

/* `dir_fd` is KILN_DIR, and `key` that of the exact command. */

/* Returns the number of bytes written. */
size_t adoption_offer(int dir_fd, const struct search *search, const struct digest *key);

struct adopter {
    int dir_fd;
    const struct validator *validator;
    const struct search *search;
    /* If the same source has been compiled elsewhere, why that is of no use. The first stands. */
    struct cause *cause;
    uint64_t *growth_bytes;    /* of the store */
    struct expander *expander; /* may be NULL */
    bool *has_expanded;        /* set if the entry has needed an expansion */
};

/* These give a new entry that matches, or NULL. */
struct entry *adoption_find(const struct adopter *adopter, const struct digest *key);

/* Puts the result's artifacts into the store, or returns false. */
typedef bool artifact_supplier(void *context, const struct result *result);
/* `supply` is NULL for an entry of this machine. One of another may have the same roots, and its
 * outputs must be within the search's output_allowlist; `supply` is called once its inputs have
 * matched.
 */
struct entry *adoption_try(const struct adopter *adopter, const struct entry *foreign,
                           artifact_supplier *supply, void *context);
