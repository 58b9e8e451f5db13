/* The source of the entries that other checkouts on this machine have stored.
 *
 * Entries are kept under the exact command, which differs from checkout to checkout. So each
 * command that is published also adds its key to a list of siblings, which is kept under the
 * command with marks in the place of its roots. That list leads to the same command elsewhere. */
#pragma once

#include "services/cache/daemon/entry_source.h"
#include "services/cache/daemon/store/local_store.h"

struct other_checkouts {
    struct entry_source source;
    struct local_store *store;
};

struct other_checkouts other_checkouts_of(struct local_store *store);
