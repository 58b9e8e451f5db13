/* Walks the calling thread's stack. For one thread at a time; zero is a new one.
 *
 * libunwind is asked once about each instruction, and its rule is kept by module and offset. A
 * known frame then costs two loads. libunwind's own unw_backtrace will not do: it takes the
 * loader's lock, which hangs a forked child, and it keeps rules past dlclose, in 256 KiB for each
 * thread. */
#pragma once

#include "services/heap/preload/modules.h"
#include "services/heap/preload/side_stack.h"
#include "services/heap/preload/stepper.h"

enum {
    RULE_SLOT_BITS = 15,
    PAGE_SLOTS = 512,
};

struct walker {
    /* The latest stack from the innermost on, without this library's own frames. */
    size_t depth;
    uint64_t frames[MAX_STACK_DEPTH];
    uint64_t addresses[MAX_STACK_DEPTH];
    struct side_stack side_stack; /* free between walks */

    /* Private. */
    uint64_t readable_pages[PAGE_SLOTS];
    struct modules modules;
    struct rule_slot {
        uint64_t frame;
        struct rule rule;
    } rules[1 << RULE_SLOT_BITS];
};

/* Unless it `may_learn`, the stack ends where it would take libunwind. */
void walker_walk(struct walker *walker, struct ledger *ledger, bool may_learn);
