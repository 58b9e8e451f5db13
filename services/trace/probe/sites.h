/* Where the probes go: on each function's entry, and on each instruction that leaves it.
 *
 * Return probes would be simpler, but they replace the return address, which ends a program that
 * throws or panics through one, and they stop at a depth of 64. */
#pragma once

#include "services/trace/probe/events.h"
#include "services/trace/probe/functions.h"

enum site_action {
    SITE_STAYS,
    SITE_LEAVES,
    SITE_MAY_LEAVE, /* an indirect jump */
    SITE_RESTARTS,  /* a jump back to the entry, whose next hit is no call */
};

struct site {
    struct function function;
    uint64_t address;
    enum site_action action;
    uint8_t condition;       /* of the action, as in events.h */
    uint8_t target_register; /* likewise */
    bool is_entry;
    /* Of an entry that loops may lead back to, in a function that calls nothing. No exception can
     * leave that one, so a second hit in the same frame is no call. */
    bool is_leaf_loop;
};

/* Zero is an empty one. AUTO(plan) releases one. */
struct plan {
    VECTOR(struct site) sites; /* by function, each of which starts with its entry */
    uint32_t function_count;
    uint32_t skipped_count; /* of those that cannot be probed safely */
};

int plan_make(struct plan *plan, const struct binary *binary, const struct flag_list *globs,
              struct error *err);
void plan_cleanup(struct plan *plan);

union cookie plan_cookie(const struct plan *plan, size_t site_index);
