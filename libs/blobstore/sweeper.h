/* Has a service's old runs or profiles removed in the background, and counts those that stay. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "libs/base/chore.h"
#include "libs/base/error.h"

enum {
    /* No import takes so long from its first object to its summary. */
    ORPHAN_SECONDS = 6 * 3600,
};

/* 0 is no limit. */
struct retention {
    uint64_t max_bytes;
    uint32_t max_age_secs;
};

struct census {
    uint64_t count;
    uint64_t bytes;
};

struct sweeper {
    const char *what; /* for the log */
    const struct retention *retention;
    /* Calls sweeper_keep for each one that it leaves. */
    int (*sweep)(void *context, struct sweeper *sweeper, struct error *err);
    void *context;
    /* Any thread sets it when it has added one. */
    atomic_bool is_due;

    /* Private. */
    struct chore chore;
    atomic_bool is_stopping;
    int64_t rest_until_ns;
    int64_t next_ns;
    struct {
        _Atomic uint64_t count, bytes;
    } growing, latest;
};

/* These two are for a service's `tick` and `stop`. */
void sweeper_tick(struct sweeper *sweeper);
void sweeper_stop(struct sweeper *sweeper);

/* Returns -ECANCELED when the sweep is to end. */
int sweeper_keep(struct sweeper *sweeper, uint64_t bytes);

/* Gives what the sweeps have counted, if that is too many to count anew for each question. For any
 * thread. */
bool sweeper_recall(struct sweeper *sweeper, struct census *ret);
