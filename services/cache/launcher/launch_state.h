/* All that the launcher knows of its one command. */
#pragma once

#include "services/cache/executor/executor.h"
#include "services/cache/launcher/checkout.h"
#include "services/cache/launcher/command_log.h"
#include "services/cache/launcher/context.h"
#include "services/cache/launcher/daemon.h"
#include "services/cache/launcher/heap_profile.h"
#include "services/cache/launcher/profiler.h"
#include "services/cache/launcher/snapshot.h"
#include "services/cache/launcher/step.h"

struct launch {
    int64_t start_ns;
    struct arena remapped; /* the tool's arguments, under KILN_REMAP */
    struct command command;
    struct delivery delivery;
    struct executable executable;
    struct daemon daemon;
    struct context context;
    struct heap_profile heap;
    struct step step;
    bool may_link;   /* KILN_HARD_LINK */
    int exit_status; /* of a hit */
    /* Under KILN_AUDIT. */
    bool wants_audit;
    bool is_audited; /* it has hit, and these two are of that result */
    struct snapshot audited;
    struct checksum audited_checksum;
    /* From here on, for misses only. */
    const struct executor *executor;
    struct buffer portable_command;
    struct buffer output_allowlist;
    struct search search;
    uint64_t run_id;
    struct miss miss;
    struct checkout checkout;
    /* Under `kiln build` only. */
    struct command_log command_log;
    struct profiler profiler;
};
