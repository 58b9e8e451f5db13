#include "services/cache/daemon/local_entries.h"

#include "libs/base/clock.h"

/* Offers the latest to be used first. If none is taken, that one explains the miss. */
static int offer_entries(const struct local_entries *local, struct lookup *lookup) {
    int64_t mark = clock_monotonic_ns();
    struct entry_list *list;
    int r = local_store_take_entries(local->store, &lookup->key, &list);
    if (r < 0)
        return r;
    lookup->tally->request_cache_lookup_ns += clock_lap_ns(&mark);

    size_t index = 0;
    for (; index < list->count; index++) {
        struct candidate candidate = {list->entries[index], .origin = ORIGIN_THIS_CHECKOUT};
        if (lookup->offer(lookup, &candidate))
            break;
    }

    mark = clock_monotonic_ns();
    bool is_taken = index < list->count;
    if (is_taken)
        entry_list_touch(list, index);
    else if (!lookup->is_quick && list->count > 0)
        validator_explain(local->validator, &list->entries[0]->inputs, &lookup->search->query,
                          lookup->cause);
    else if (!lookup->is_quick && list->was_damaged)
        lookup->cause->kind = CAUSE_DAMAGED;
    local_store_return_entries(local->store, list);
    lookup->tally->bookkeeping_ns += clock_lap_ns(&mark);
    return is_taken;
}

static bool has_artifacts(const struct local_entries *local, struct lookup *lookup) {
    int64_t mark = clock_monotonic_ns();
    int r = lookup->result ? local_store_check_artifacts(local->store, lookup->result) : -EBADMSG;
    lookup->tally->artifact_lookup_ns = clock_lap_ns(&mark);
    if (r < 0)
        lookup->cause->kind = r == -EBADMSG ? CAUSE_DAMAGED : CAUSE_EVICTED;
    return r == 0;
}

static int find(struct entry_source *source, struct lookup *lookup) {
    const struct local_entries *local = (struct local_entries *)source;
    int r = offer_entries(local, lookup);
    /* After a quick look-up it is the launcher that finds an artifact gone, cold or damaged. */
    if (r < 0 || lookup->is_quick)
        return r;
    if (r > 0 && has_artifacts(local, lookup))
        return 1;
    if (lookup->cause->kind == CAUSE_DAMAGED)
        counters_add(local_store_counters(local->store), &(struct tally){.damaged_count = 1});
    return 0;
}

static int publish(struct entry_source *source, struct publication *publication) {
    const struct local_entries *local = (struct local_entries *)source;
    return local_store_add_entry(local->store, &publication->key, MOVE(publication->entry));
}

struct local_entries local_entries_of(struct local_store *store,
                                      const struct validator *validator) {
    return (struct local_entries){{.find = find, .publish = publish}, store, validator};
}
