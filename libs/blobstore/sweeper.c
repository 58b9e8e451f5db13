#include "libs/blobstore/sweeper.h"

#include <errno.h>

#include "libs/base/clock.h"
#include "libs/base/log.h"

#define INTERVAL_NS (300 * NS_PER_SECOND)

enum {
    /* One page of a bucket's listing. */
    MOST_TO_RECOUNT = 1000,
    /* However many imports come, sweeps take a tenth of the time at most. */
    REST_FACTOR = 9,
};

static void *run(void *context) {
    struct sweeper *sweeper = context;
    struct error err = {0};
    int64_t start_ns = clock_monotonic_ns();
    int r = sweeper->sweep(sweeper->context, sweeper, &err);
    if (r >= 0) {
        sweeper->latest.bytes = sweeper->growing.bytes;
        sweeper->latest.count = sweeper->growing.count;
    } else if (r != -ECANCELED) {
        log_warning("remove old %s: %s", sweeper->what, error_text(&err, r));
    }
    sweeper->growing.count = 0;
    sweeper->growing.bytes = 0;
    int64_t end_ns = clock_monotonic_ns();
    sweeper->rest_until_ns = end_ns + REST_FACTOR * (end_ns - start_ns);
    return NULL;
}

void sweeper_tick(struct sweeper *sweeper) {
    int64_t now_ns = clock_monotonic_ns();
    if (chore_is_busy(&sweeper->chore) ||
        (now_ns < sweeper->next_ns && (now_ns < sweeper->rest_until_ns || !sweeper->is_due)))
        return;
    sweeper->is_due = false;
    int64_t pause_ns = sweeper->retention->max_age_secs * NS_PER_SECOND / 4;
    sweeper->next_ns = now_ns + (pause_ns && pause_ns < INTERVAL_NS ? pause_ns : INTERVAL_NS);
    chore_start(&sweeper->chore, run, sweeper);
}

void sweeper_stop(struct sweeper *sweeper) {
    sweeper->is_stopping = true;
    chore_finish(&sweeper->chore);
}

int sweeper_keep(struct sweeper *sweeper, uint64_t bytes) {
    sweeper->growing.count++;
    sweeper->growing.bytes += bytes;
    return sweeper->is_stopping ? -ECANCELED : 0;
}

bool sweeper_recall(struct sweeper *sweeper, struct census *ret) {
    struct census growing = {sweeper->growing.count, sweeper->growing.bytes};
    struct census latest = {sweeper->latest.count, sweeper->latest.bytes};
    struct census most = growing.count > latest.count ? growing : latest;
    if (most.count > MOST_TO_RECOUNT)
        *ret = most;
    return most.count > MOST_TO_RECOUNT;
}
