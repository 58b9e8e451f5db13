/* The time that commands spent waiting for the shared store. The other rules leave it out. */
#include <inttypes.h>

#include "services/trace/builds/rules.h"

static void say_what_to_change(struct rule_check *check, const TRACE(StoreUse) *use) {
    if (use->hit_count < use->lookup_count / 2)
        buffer_printf(&check->change, "Most look-ups found nothing, and `kiln cache why` says why. "
                                      "Where that is to be expected, use a store that is nearer.");
    else if (use->prefetch_used_count < use->hit_count / 2)
        buffer_printf(&check->change,
                      "Run the same `kiln build` command on the main branch, from a machine that "
                      "may write to the store. Later builds then prefetch what that one used. If "
                      "it has run already, raise KILN_PREFETCH_SIZE.");
    else
        buffer_printf(&check->change, "Use a store that is nearer or has more bandwidth, or keep "
                                      "KILN_DIR from one job to the next.");
}

static void slow_store(struct rule_check *check) {
    const TRACE(StoreUse) *use = check->build->store_use;
    if (!use || use->wait_ns == 0)
        return;
    for (size_t i = 0; i < check->run->commands.count; i++)
        check->cuts_ns[i] = check->run->commands.items[i].store_wait_ns;
    buffer_printf(&check->evidence,
                  "Commands waited %s in all for the shared store. Look-ups: %" PRIu64
                  "; hits: %" PRIu64 "; prefetched entries that were used: %" PRIu64
                  ". The build downloaded %s.",
                  TIME(use->wait_ns), use->lookup_count, use->hit_count, use->prefetch_used_count,
                  SIZE(use->download_bytes));
    buffer_printf(&check->explanation,
                  "A command whose result is not on this machine yet waits for the store's answer, "
                  "and its core is idle meanwhile.");
    say_what_to_change(check, use);
}

const struct rule store_rules[] = {
    {"slow_store", slow_store},
    {0},
};
