/* The source of the entries that are stored here under the exact command.
 *
 * A checkout's roots play no part in that key. So an ordinary hit need not find them, and unrelated
 * projects that all run `gcc -c main.c` do not push out each other's entries. */
#pragma once

#include "services/cache/daemon/entry_source.h"
#include "services/cache/daemon/store/local_store.h"
#include "services/cache/daemon/validate/validator.h"

struct local_entries {
    struct entry_source source;
    struct local_store *store;
    const struct validator *validator; /* to explain a miss */
};

struct local_entries local_entries_of(struct local_store *store, const struct validator *validator);
