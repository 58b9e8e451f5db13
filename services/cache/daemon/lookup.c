#include "services/cache/daemon/lookup.h"

#include <stddef.h>

#include "libs/base/clock.h"
#include "libs/base/sha256.h"
#include "services/cache/daemon/cache_parts.h"
#include "services/cache/daemon/checkouts/import.h"
#include "services/cache/daemon/explain/history.h"
#include "services/cache/daemon/publish.h"

void hit_init(struct hit *hit) {
    memset(hit, 0, offsetof(struct hit, outputs));
}

void hit_cleanup(struct hit *hit) {
    buffer_cleanup(&hit->encoded);
    buffer_cleanup(&hit->inputs);
}

/* A look-up, with the part that the sources do not see. */
struct lookup_state {
    struct lookup lookup;
    struct cache *cache;
    struct hit *hit;
    struct import_context import;
    struct entry *imported; /* the hit's entry, if it came from elsewhere */
};

/* The entry is its source's, so the hit keeps a copy of all that it needs. */
static void fill_hit(struct lookup_state *state, const struct entry *entry) {
    int64_t mark = clock_monotonic_ns();
    struct hit *hit = state->hit;
    hit->encoded.size = 0;
    buffer_append(&hit->encoded, entry->result.data, entry->result.size);
    if (state->lookup.search->query.wants_inputs)
        input_set_encode(&entry->inputs, &hit->encoded);
    hit->result = (struct result){0};
    struct cursor in = cursor_over(buffer_span(&hit->encoded));
    result_decode(&in, hit->outputs, &hit->result);
    state->lookup.result = in.failed ? NULL : &hit->result;
    build_files_list(&state->lookup.search->query, &entry->inputs, &hit->inputs);
    if (!state->imported) /* else this is part of the time of the import */
        hit->tally.bookkeeping_ns += clock_lap_ns(&mark);
}

/* Every candidate of every source comes through here. import_entry calls the same validator, once
 * the entry has this checkout's paths. */
static bool validate_candidate(struct lookup *lookup, const struct candidate *candidate) {
    struct lookup_state *state = (struct lookup_state *)lookup;
    if (candidate->origin == ORIGIN_THIS_CHECKOUT) {
        if (!validator_matches(&state->cache->validator, &candidate->entry->inputs,
                               &lookup->search->query, lookup->tally))
            return false;
        fill_hit(state, candidate->entry);
        cache_note_use(
            state->cache, &lookup->search->query,
            &(struct entry_use){lookup->key, candidate->entry->identity, candidate->entry->shared});
        return true;
    }
    state->imported = import_entry(&state->import, candidate);
    if (!state->imported)
        return false;
    lookup->tally->other_checkout_count = candidate->origin == ORIGIN_OTHER_CHECKOUT;
    lookup->tally->remote_hit_count = candidate->origin == ORIGIN_OTHER_MACHINE;
    fill_hit(state, state->imported);
    return true;
}

static struct lookup_state start_lookup(struct cache *cache, struct search *search,
                                        struct hit *hit) {
    int64_t mark = clock_monotonic_ns();
    cache_complete_query(cache, &search->query);
    hit->key = query_key(&search->query, search->query.command);
    hit->tally.request_cache_lookup_ns += clock_lap_ns(&mark);
    return (struct lookup_state){
        .lookup = {search, hit->key, .offer = validate_candidate, .tally = &hit->tally},
        .cache = cache,
        .hit = hit,
    };
}

/* Asks the sources from `first` up to `end`, until one has a hit. */
static int ask_sources(struct lookup_state *state, size_t first, size_t end) {
    for (size_t i = first; i < end; i++) {
        struct entry_source *source = state->cache->sources[i];
        int r = source->find(source, &state->lookup);
        if (r != 0)
            return r;
    }
    return 0;
}

/* The build's log is written before the launcher has its answer, since the build may end right
 * after that. Returns 1. */
static int finish_hit(const struct lookup_state *state) {
    const struct hit *hit = state->hit;
    if (hit->encoded.failed)
        return -ENOMEM;
    build_files_add(&state->cache->builds, &state->lookup.search->query, buffer_span(&hit->inputs),
                    &hit->result, &hit->tally);
    return 1;
}

int cache_lookup(struct cache *cache, const struct query *query, struct hit *hit) {
    struct search search = {.query = *query};
    struct lookup_state state = start_lookup(cache, &search, hit);
    state.lookup.is_quick = true;
    int r = ask_sources(&state, 0, 1);
    return r > 0 ? finish_hit(&state) : r;
}

/* Asks the sources after the local one, and keeps the entry that they give. */
static int find_elsewhere(struct lookup_state *state) {
    int64_t mark = clock_monotonic_ns();
    const struct lookup *lookup = &state->lookup;
    int r = ask_sources(state, 1, ENTRY_SOURCE_COUNT);
    AUTO(entry) struct entry *entry = MOVE(state->imported);
    enum publication_kind kind =
        state->import.has_expanded ? PUBLICATION_PROVEN_IMPORT : PUBLICATION_IMPORT;
    /* The hit stands even if its entry cannot be kept. */
    if (entry && lookup->result && !lookup->search->is_read_only)
        cache_publish(state->cache, kind, lookup->search, lookup->result, MOVE(entry));
    local_store_enforce_limit(state->cache->store);
    uint64_t elapsed_ns = clock_lap_ns(&mark);
    uint64_t wait_ns = lookup->tally->remote_wait_ns;
    lookup->tally->cross_root_validate_ns = elapsed_ns > wait_ns ? elapsed_ns - wait_ns : 0;
    return r;
}

/* Chooses the cause that tells the user most. */
static struct cause explain_miss(struct cache *cache, const struct lookup *lookup) {
    struct cause *local = lookup->cause;
    const struct cause *rejection = lookup->rejection;
    if (local->kind == CAUSE_FIRST_SEEN)
        history_explain(cache->store, lookup->search, local);
    if (rejection->kind == CAUSE_FIRST_SEEN)
        return *local;
    if (local->kind == CAUSE_FIRST_SEEN)
        return *rejection;
    /* For a crate from a registry, the flags that differ are just the other checkout's paths. */
    if (local->kind == CAUSE_FLAG_DIFFERS && rejection->kind != CAUSE_REMOTE_AWAY &&
        rejection->kind != CAUSE_REMOTE_FAR)
        return *rejection;
    return *local;
}

int cache_search(struct cache *cache, const struct search *request, struct expander *expander,
                 struct hit *hit, struct cause *ret_cause, struct error *notice) {
    struct search search = *request;
    struct cause cause = {0};
    struct cause rejection = {0};
    struct lookup_state state = start_lookup(cache, &search, hit);
    state.lookup.cause = &cause;
    state.lookup.rejection = &rejection;
    state.lookup.notice = notice;
    state.import = (struct import_context){cache->store, &cache->validator, &search, expander,
                                           .rejection = &rejection};
    int r = ask_sources(&state, 0, 1);
    if (r == 0)
        r = find_elsewhere(&state);
    if (r < 0)
        return r;
    if (r > 0)
        return finish_hit(&state);
    *ret_cause = explain_miss(cache, &state.lookup);
    if (ret_cause->kind == CAUSE_FIRST_SEEN && !search.is_read_only)
        remotes_ask_why(cache->remotes, &search);
    return 0;
}

static void order_spares(const struct cache *cache, const struct hit *hit,
                         const struct delivery *delivery) {
    /* A machine that takes its hits from a shared store is often used for one build only. */
    if (hit->tally.remote_hit_count || hit->tally.imported_hit_count)
        return;
    for (size_t i = 0; i < hit->result.output_count; i++)
        if (delivery_asks_for_spare(delivery, i))
            local_store_order_spare(cache->store, &hit->result.outputs[i].artifact);
}

void cache_count_hit(struct cache *cache, const struct hit *hit, const struct delivery *delivery) {
    struct tally tally = hit->tally;
    tally.hit_count = 1;
    tally.parse_args_ns = delivery->parse_args_ns;
    tally.build_context_ns = delivery->build_context_ns;
    tally.artifact_lookup_ns += delivery->artifact_lookup_ns;
    tally.write_output_ns = delivery->write_output_ns;
    tally.total_hit_ns = delivery->total_ns;
    tally.reflink_count = delivery->reflink_count;
    tally.hard_link_count = delivery->hard_link_count;
    tally.copy_count = delivery->copy_count;
    tally.spare_count = delivery->spare_count;
    tally.waited_count = delivery->has_waited != 0;
    tally.time_saved_ns = delivery_saved_ns(delivery);
    counters_add(local_store_counters(cache->store), &tally);
    local_store_note_use(cache->store, &hit->key, &hit->result);
    order_spares(cache, hit, delivery);
}
