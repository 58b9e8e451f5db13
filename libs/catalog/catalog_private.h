/* What catalog.c offers to retention.c. Private to this library. */
#pragma once

#include <stdatomic.h>

#include "libs/base/memo.h"
#include "libs/catalog/options.h"
#include "libs/catalog/order.h"

/* One thread adds to them while others read. */
struct shared_totals {
    _Atomic uint64_t count;
    _Atomic uint64_t bytes;
};

struct catalog {
    struct catalog_options options;
    struct order order;
    struct memo *facts; /* by id, since reading them may cost a request to the bucket */
    atomic_bool has_new_entry;
    atomic_bool is_stopping;

    struct chore *sweeper;
    int64_t next_sweep_ns;
    int64_t earliest_sweep_ns;
    struct shared_totals kept_so_far; /* by the sweep that is under way */
    struct shared_totals kept_last_time;
};

/* Fills an empty list with the stored and the pending entries, the newest first. */
int catalog_list_all(struct catalog *catalog, catalog_entry_list *ret, struct error *err);

/* Visits the stored entries that can be read, the newest first, until `visit` fails. */
typedef int facts_visitor(void *context, const struct catalog_entry *entry,
                          const struct catalog_facts *facts, struct error *err);
int catalog_visit_facts(struct catalog *catalog, facts_visitor *visit, void *context,
                        struct error *err);
