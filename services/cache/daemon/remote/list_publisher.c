#include "services/cache/daemon/remote/list_publisher.h"

#include "libs/base/clock.h"
#include "libs/base/parallel.h"
#include "services/cache/daemon/remote/outgoing_entry.h"
#include "services/cache/daemon/remote/remote_entry.h"

enum {
    CHECK_INTERVAL_SECS = 24 * 3600,
    MAX_UNUSED_SECS = 7 * 24 * 3600,
    CHECKER_COUNT = 16,
    BATCH_COUNT = 256,
};

struct publication_state {
    struct reapi *reapi;
    struct build_entries *entries;
    uint64_t now_secs;
    VECTOR(uint32_t) order;
};

/* --- Step 1. */

static uint32_t find_twin(struct build_entries *entries, const struct digest *key,
                          struct span bytes) {
    uint32_t indexes[MAX_ENTRIES];
    for (size_t i = 0, count = build_entries_find(entries, key, indexes); i < count; i++) {
        AUTO(buffer) struct buffer other = {0};
        if (build_entries_read(entries, indexes[i], &other) >= 0 && other.size == bytes.size &&
            memcmp(other.data, bytes.data, bytes.size) == 0)
            return indexes[i];
    }
    return ID_NONE;
}

/* One that came from another checkout has other bytes here, and the list may have its origin. */
static void keep_listed(struct build_entries *entries, const struct local_use *local) {
    uint32_t indexes[MAX_ENTRIES];
    if (build_entries_find(entries, &local->use.shared.key, indexes) > 0)
        entries->listed.items[indexes[0]].turn = local->turn;
}

static int add_batch(struct publication_state *state, const struct local_use *uses,
                     const struct buffer *encoded, size_t count, struct error *err) {
    struct build_entries *entries = state->entries;
    struct reapi_blob blobs[BATCH_COUNT] = {0};
    for (size_t i = 0; i < count; i++)
        blobs[i].id = blob_id_of(buffer_span(&encoded[i]));
    int r = reapi_find_missing(state->reapi, blobs, count, err);
    for (size_t i = 0; i < count && r >= 0; i++) {
        struct span bytes = buffer_span(&encoded[i]);
        if (bytes.size == 0 || blobs[i].is_missing) {
            keep_listed(entries, &uses[i]);
            continue;
        }
        uint32_t index = find_twin(entries, &uses[i].use.shared.key, bytes);
        if (index == ID_NONE)
            index = build_entries_add(
                entries, (struct listed_entry){uses[i].use.shared, .is_new = true}, bytes);
        if (index != ID_NONE)
            entries->listed.items[index].turn = uses[i].turn;
    }
    return r;
}

static int add_local_uses(struct publication_state *state, struct local_store *store,
                          const struct validator *validator, struct error *err) {
    __auto_type uses = &state->entries->local_uses;
    while (uses->count > 0) {
        size_t count = uses->count < BATCH_COUNT ? uses->count : BATCH_COUNT;
        const struct local_use *first = uses->items + uses->count - count;
        struct buffer encoded[BATCH_COUNT] = {0};
        for (size_t i = 0; i < count; i++)
            if (remote_entry_recall(store, validator, &first[i].use, &encoded[i]) < 0)
                encoded[i].size = 0;
        int r = add_batch(state, first, encoded, count, err);
        for (size_t i = 0; i < count; i++)
            buffer_cleanup(&encoded[i]);
        if (r < 0)
            return r;
        uses->count -= count;
    }
    return 0;
}

/* --- Step 2. */

static int compare_turns(const void *first, const void *second, void *context) {
    const struct listed_entry *listed = context;
    uint32_t a = *(const uint32_t *)first;
    uint32_t b = *(const uint32_t *)second;
    return COMPARE(listed[a].turn - 1, listed[b].turn - 1) ?: COMPARE(a, b);
}

/* Returns whether the list has changed, or a negative errno. */
static int choose(struct publication_state *state) {
    struct build_entries *entries = state->entries;
    AUTO(id_map) struct id_map commands = {0};
    VECTOR_EACH (entry, &entries->listed) {
        if (!entry->turn)
            continue;
        entry->used_secs = state->now_secs;
        if (id_map_set(&commands, entry->name.command, 0) < 0)
            return -ENOMEM;
    }
    bool has_changed = false;
    VECTOR_EACH (entry, &entries->listed) {
        bool stays = !entry->is_replaced && entry->used_secs + MAX_UNUSED_SECS > state->now_secs &&
                     (entry->turn || id_map_find(&commands, entry->name.command) == ID_NONE);
        has_changed |= stays == entry->is_new;
        if (stays && vector_push(&state->order, (uint32_t)(entry - entries->listed.items)) < 0)
            return -ENOMEM;
    }
    if (state->order.count > 1)
        qsort_r(state->order.items, state->order.count, sizeof(uint32_t), compare_turns,
                entries->listed.items);
    if (state->order.count > MAX_LISTED_ENTRIES)
        state->order.count = MAX_LISTED_ENTRIES;
    return has_changed;
}

/* --- Step 3. */

static int keep_artifacts_alive(struct reapi *reapi, const struct listed_entry *listed,
                                struct span bytes, struct error *err) {
    AUTO(entry) struct entry *entry = remote_entry_decode(&listed->name.key, bytes);
    if (!entry)
        return 0;
    struct output outputs[MAX_OUTPUTS];
    struct result result = {0};
    struct cursor in = cursor_over(entry->result);
    result_decode(&in, outputs, &result);
    struct artifact artifacts[MAX_ARTIFACTS];
    struct reapi_blob blobs[MAX_ARTIFACTS] = {0};
    size_t count = in.failed ? 0 : result_list_artifacts(&result, artifacts);
    for (size_t i = 0; i < count; i++)
        blobs[i].id = (struct blob_id){artifacts[i].digest, artifacts[i].size};
    return reapi_find_missing(reapi, blobs, count, err);
}

static int check_entry(void *context, size_t place, struct error *err) {
    const struct publication_state *state = context;
    struct listed_entry *listed = &state->entries->listed.items[state->order.items[place]];
    if (listed->is_new)
        return 0;
    AUTO(buffer) struct buffer bytes = {0};
    int r = build_entries_read(state->entries, state->order.items[place], &bytes);
    if (r < 0)
        return r;
    struct reapi reapi = *state->reapi;
    AUTO(result_files) struct result_files manifest = {0};
    r = remote_manifest_get(&reapi, &listed->name.key, &manifest, err);
    if (r < 0 && r != -ENOENT)
        return r;
    struct blob_id id = blob_id_of(buffer_span(&bytes));
    VECTOR_EACH (file, &manifest.list) {
        if (blob_id_equal(&file->id, &id))
            return keep_artifacts_alive(&reapi, listed, buffer_span(&bytes), err);
    }
    listed->is_replaced = true;
    return 0;
}

static int check_entries(struct publication_state *state, struct error *err) {
    int r = parallel_for(state->order.count, CHECKER_COUNT, check_entry, state, err);
    if (r < 0)
        return r;
    state->order.count = 0;
    return choose(state);
}

static int publish(struct publication_state *state, const struct list_name *name, uint64_t *bytes,
                   struct error *err) {
    struct build_entries *entries = state->entries;
    int r = choose(state);
    uint64_t checked_secs = entries->checked_secs;
    bool is_due = checked_secs + CHECK_INTERVAL_SECS < state->now_secs ||
                  checked_secs > state->now_secs + CHECK_INTERVAL_SECS;
    if (r < 0 || (r == 0 && !is_due))
        return r;
    r = is_due ? check_entries(state, err) : 0;
    if (r < 0 || entries->listed.count == 0)
        return r < 0 ? r : 0;
    entries->checked_secs = is_due ? state->now_secs : checked_secs;
    r = used_list_put(state->reapi, name, entries, state->order.items, state->order.count, bytes,
                      err);
    if (r < 0)
        entries->checked_secs = checked_secs;
    return r;
}

int list_publish(struct reapi *reapi, struct local_store *store, const struct validator *validator,
                 struct build_entries *entries, const struct list_name *name, struct error *err) {
    if (!reapi->abilities.takes_actions)
        return -EACCES;
    struct publication_state state = {
        reapi, entries, .now_secs = (uint64_t)(clock_read_ns(CLOCK_REALTIME) / NS_PER_SECOND)};
    struct tally tally = {0};
    int r = add_local_uses(&state, store, validator, err);
    if (r >= 0)
        r = publish(&state, name, &tally.remote_upload_bytes, err);
    counters_add(local_store_counters(store), &tally);
    vector_cleanup(&state.order);
    return r;
}
