/* Copies of stored files, made ahead of time, that a hit takes by a rename (launcher/spare.h).
 *
 * An output must not share its inode with the store, and without reflinks copying a large one is
 * most of a hit. What has hit once is likely to hit again. So after a hit the launcher names the
 * outputs for which a spare would have served, and a thread copies them while the processor is
 * idle.
 *
 * Each hit orders one. So there is one for each file, and a few only for a file that is hit more
 * quickly than it is copied, as when several checkouts are built at once.
 *
 * Spares only save time. They count against the store's limit, but are made only in room that
 * nothing else needs, and are the first to go (maintenance.c). Safe for any thread. */
#pragma once

#include <stdatomic.h>

#include "services/cache/action/result.h"

struct spares_options {
    int dir_fd; /* KILN_DIR */
    /* Whether the store has room for a spare of that size, which it then counts. */
    bool (*reserve)(void *context, uint64_t bytes, const atomic_bool *stop);
    void *context;
};

struct spares;
int spares_new(const struct spares_options *options, struct spares **ret);
/* Drops the orders that are waiting. Accepts NULL. */
void spares_free(struct spares *spares);

void spares_order(struct spares *spares, const struct artifact *artifact);
