/* Runs the tool when there is no hit, and tells the daemon of it. */
#pragma once

#include "services/cache/launcher/checkout.h"
#include "services/cache/launcher/context.h"
#include "services/cache/launcher/daemon.h"
#include "services/cache/launcher/heap_offer.h"
#include "services/cache/launcher/logbook.h"
#include "services/cache/launcher/profiler.h"

struct launch {
    int64_t start_ns;
    struct arena remapped; /* the tool's arguments, under KILN_REMAP */
    struct command command;
    struct delivery delivery;
    struct executable executable;
    struct daemon daemon;
    struct context context;
    struct heap_offer heap;
    bool may_link; /* KILN_HARD_LINK */
    /* From here on, for misses only. */
    struct buffer portable_command;
    struct buffer output_allowlist;
    struct search search;
    uint64_t run_id;
    struct miss miss;
    struct checkout checkout;
    /* Under `kiln build` only. */
    struct logbook logbook;
    struct profiler profiler;
};

/* Fills in what `miss` says of the command. */
void miss_describe(struct launch *launch);

/* Becomes the tool; or under `kiln build` runs it, logs it, and ends as it did. */
_Noreturn void miss_run_bare(struct launch *launch, enum reason reason, const char *culprit);

/* The same, after it has counted the reason. `culprit` may be NULL. */
_Noreturn void miss_run_uncached(struct launch *launch, enum reason reason, const char *culprit);

/* Runs the tool observed. Returns its exit status, or dies of its signal. */
int miss_run_and_store(struct launch *launch);
