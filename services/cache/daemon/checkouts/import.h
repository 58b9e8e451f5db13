/* Makes an entry for this checkout out of another checkout's, on this machine or another.
 *
 * 1. Its source file must match, and its flags and programs must be blind to paths (path_leaks.h).
 * 2. Its inputs get this checkout's paths (relocate.h), and must then pass the validator.
 * 3. Its outputs get this checkout's paths, and its artifacts are fetched if they are not here.
 * 4. Neither the outputs nor the inputs may show that the old path decided the result.
 * 5. The old path is replaced in depfiles and diagnostics.
 *
 * The cheap checks come first, and all that can be made before the artifacts are needed. From then
 * on it is an entry like any other. */
#pragma once

#include "services/cache/action/expansion.h"
#include "services/cache/daemon/entry_source.h"
#include "services/cache/daemon/store/local_store.h"
#include "services/cache/daemon/validate/validator.h"

/* What all the candidates of one look-up share. */
struct import_context {
    struct local_store *store;
    const struct validator *validator;
    const struct search *search;
    struct expander *expander; /* may be NULL */
    struct cause *rejection;   /* as in struct lookup */
    bool has_expanded;         /* set once a candidate has needed an expansion */
};

/* Gives a new entry that matches. Or returns NULL, and may set the rejection. */
struct entry *import_entry(struct import_context *context, const struct candidate *candidate);
