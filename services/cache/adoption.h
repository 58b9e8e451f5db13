/* Serves a command from an entry of another checkout.
 *
 * Entries are kept under the exact command. A list of siblings (recent.h), under the command with
 * marks for its roots, holds the keys of the same command elsewhere. An entry that is adopted is
 * moved to this checkout, and from then on is an entry like any other. */
#pragma once

#include "services/cache/checker.h"
#include "services/cache/depgraph.h"

/* `dir_fd` is KILN_DIR, and `key` that of the exact command. */

/* Returns the number of bytes written. */
size_t adoption_offer(int dir_fd, const struct search *search, const struct digest *key);

/* Gives a new entry that matches. Or returns NULL; then, if another checkout has compiled the same
 * source, `cause` says why that is of no use. Adds the bytes that it stored to `*growth_bytes`. */
struct entry *adoption_find(int dir_fd, const struct checker *checker, const struct search *search,
                            const struct digest *key, struct cause *cause, uint64_t *growth_bytes);
