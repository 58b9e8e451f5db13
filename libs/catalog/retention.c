/* A sweep removes what a catalog is not to keep, and counts what stays.
 *
 *  1. It goes through the entries from the newest on, and removes those that are too old, and those
 *     that do not fit under the size limit with all that are newer.
 *  2. The newest is never removed for its size, since somebody is about to look at it. An entry
 *     that is above the limit by itself does not count against the older ones.
 *  3. It removes the parts that a killed writer left, and the places of entries that have gone.
 *
 * One is due every five minutes, four times within a shorter age limit, and after each new entry.
 */
#include "libs/base/chore.h"
#include "libs/base/log.h"
#include "libs/catalog/catalog.h"
#include "libs/catalog/catalog_private.h"

#define MAX_INTERVAL_NS (300 * NS_PER_SECOND)

enum {
    /* One page of a bucket's listing. */
    MOST_TO_RECOUNT = 1000,
    /* However many entries come, the sweeps that they cause take a tenth of the time at most. */
    REST_FACTOR = 9,
};

/* --- The limits. */

struct sweep {
    struct catalog *catalog;
    bool is_past_newest;
    uint64_t newer_bytes;
};

static bool is_too_old(const struct catalog_options *options, const struct catalog_entry *entry,
                       const struct catalog_facts *facts) {
    uint32_t max_age_secs = options->retention.max_age_secs;
    int64_t now_ns = options->read_clock(CLOCK_REALTIME);
    /* One that is dated in the future ages from its place in the order. */
    int64_t since_ns = facts->unix_ns > now_ns ? time_id_unix_ns(&entry->place) : facts->unix_ns;
    return max_age_secs > 0 && since_ns < now_ns - max_age_secs * NS_PER_SECOND;
}

/* Returns whether there is room for the next entry. */
static bool take_room(struct sweep *sweep, uint64_t size_bytes) {
    uint64_t max_bytes = sweep->catalog->options.retention.max_bytes ?: UINT64_MAX;
    bool is_newest = !sweep->is_past_newest;
    sweep->is_past_newest = true;
    if (size_bytes > max_bytes)
        return is_newest;
    sweep->newer_bytes += size_bytes;
    return sweep->newer_bytes <= max_bytes;
}

static int keep_or_remove(void *context, const struct catalog_entry *entry,
                          const struct catalog_facts *facts, struct error *err) {
    struct sweep *sweep = context;
    struct catalog *catalog = sweep->catalog;
    if (catalog->is_stopping)
        return -ECANCELED;
    if (!take_room(sweep, facts->size_bytes) || is_too_old(&catalog->options, entry, facts)) {
        counter_add(catalog->options.expired_count, 1);
        return catalog_remove(catalog, entry->id.text, err);
    }
    catalog->kept_so_far.count++;
    catalog->kept_so_far.bytes += facts->size_bytes;
    return 0;
}

/* --- What killed writers left. */

static int add_if_old(void *ids, const struct blob_listing *part, struct error *err) {
    return part->age_seconds < MAX_WRITE_SECONDS ? 0 : time_id_list_add(ids, part->name);
}

/* `entries` are sorted by id. */
static bool is_listed(const catalog_entry_list *entries, const struct time_id *id) {
    return entries->count > 0 &&
           bsearch(id, entries->items, entries->count, sizeof(*entries->items), time_id_compare);
}

static int remove_abandoned_parts(struct catalog *catalog, struct error *err) {
    const struct catalog_options *options = &catalog->options;
    AUTO(vector) time_id_list old = {0};
    int r =
        options->store->list(options->store, options->kind->part_area, "", add_if_old, &old, err);
    if (r < 0 || old.count == 0)
        return r;
    AUTO(vector) catalog_entry_list entries = {0};
    r = catalog_list_all(catalog, &entries, err);
    if (r < 0)
        return r;
    vector_sort(&entries, time_id_compare);
    VECTOR_EACH (id, &old) {
        /* Another replica may have added the summary since the listing. */
        if (is_listed(&entries, id) || catalog_contains(catalog, id->text, NULL) != 0)
            continue;
        r = options->kind->remove_parts(options->context, id->text, err);
        if (r < 0)
            return r;
    }
    return 0;
}

/* --- The schedule. */

static int run_sweep(struct catalog *catalog, struct error *err) {
    int r = catalog_visit_facts(catalog, keep_or_remove, &(struct sweep){.catalog = catalog}, err);
    if (r < 0)
        return r;
    catalog->kept_last_time.bytes = catalog->kept_so_far.bytes;
    catalog->kept_last_time.count = catalog->kept_so_far.count;
    r = remove_abandoned_parts(catalog, err);
    if (r < 0)
        return r;
    return order_remove_unused_places(&catalog->order, err);
}

static int64_t interval_ns(const struct retention *retention) {
    int64_t quarter_ns = retention->max_age_secs * NS_PER_SECOND / 4;
    return quarter_ns > 0 && quarter_ns < MAX_INTERVAL_NS ? quarter_ns : MAX_INTERVAL_NS;
}

int catalog_sweep_if_due(struct catalog *catalog, struct error *err) {
    int64_t start_ns = catalog->options.read_clock(CLOCK_MONOTONIC);
    bool is_due = start_ns >= catalog->next_sweep_ns ||
                  (catalog->has_new_entry && start_ns >= catalog->earliest_sweep_ns);
    if (!is_due)
        return 0;
    catalog->has_new_entry = false;
    catalog->next_sweep_ns = start_ns + interval_ns(&catalog->options.retention);

    int r = run_sweep(catalog, err);
    catalog->kept_so_far.count = 0;
    catalog->kept_so_far.bytes = 0;
    int64_t end_ns = catalog->options.read_clock(CLOCK_MONOTONIC);
    catalog->earliest_sweep_ns = end_ns + REST_FACTOR * (end_ns - start_ns);
    return r < 0 ? r : 1;
}

static void sweep_and_log(void *context, const atomic_bool *stop) {
    struct catalog *catalog = context;
    struct error err = {0};
    int r = catalog_sweep_if_due(catalog, &err);
    if (r < 0 && r != -ECANCELED)
        log_warning("remove old %ss: %s", catalog->options.kind->noun, error_text(&err, r));
}

int catalog_start_sweeping(struct catalog *catalog) {
    struct chore_options options = {
        .work = sweep_and_log,
        .context = catalog,
        .first_delay_ns = NS_PER_SECOND,
        .interval_ns = NS_PER_SECOND,
    };
    return chore_new(&options, &catalog->sweeper);
}

/* --- Counting. */

static int add_to_totals(void *context, const struct catalog_entry *entry,
                         const struct catalog_facts *facts, struct error *err) {
    struct catalog_totals *totals = context;
    totals->count++;
    totals->bytes += facts->size_bytes;
    return 0;
}

int catalog_count(struct catalog *catalog, struct catalog_totals *ret, struct error *err) {
    struct catalog_totals so_far = {catalog->kept_so_far.count, catalog->kept_so_far.bytes};
    struct catalog_totals last = {catalog->kept_last_time.count, catalog->kept_last_time.bytes};
    struct catalog_totals totals = so_far.count > last.count ? so_far : last;
    if (totals.count <= MOST_TO_RECOUNT) {
        totals = (struct catalog_totals){0};
        int r = catalog_visit_facts(catalog, add_to_totals, &totals, err);
        if (r < 0)
            return r;
    }
    *ret = totals;
    return 0;
}
