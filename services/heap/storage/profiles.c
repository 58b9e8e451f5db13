#include "services/heap/storage/profiles.h"

#include "libs/base/clock.h"
#include "libs/heap_ledger/session.h"
#include "services/heap/storage/sessions.h"

#define VERSION_DIR "heap/v1"
#define SUMMARIES "summaries"
#define PROCESSES "processes"

enum {
    MAX_BRIEFS = 200000,
};

/* What a count or a sweep needs of a summary. It is kept, as each costs a request to the bucket. */
struct brief {
    struct time_id id;
    uint64_t end_unix_ns;
    uint64_t size_bytes;
};

static int sweep_profiles(void *context, struct sweeper *sweeper, struct error *err);

static int open_stores(struct profiles *profiles, struct error *err) {
    const struct profiles_options *options = profiles->options;
    struct blob_counters *counters = &profiles->blob_counters;
    struct disk_blobstore_options cache = {profiles->dir, options->max_cache_bytes,
                                           .counters = counters};
    struct disk_blobstore_options durable = {profiles->dir, 0, counters, .is_durable = true};
    struct s3_blobstore_options s3 = {
        .area = VERSION_DIR, .spool_dir = profiles->dir, .counters = counters};
    int r = backend_open_disk(cache, "cache", &profiles->cache, err);
    if (r == 0 && options->bucket.url)
        return backend_open_bucket(&options->bucket, s3, &profiles->store, err)
                   ?: bucket_try(&options->bucket, profiles->store, err);
    return r ?: backend_open_disk(durable, "profiles", &profiles->store, err);
}

int profiles_init(struct profiles *profiles, const struct profiles_options *options,
                  struct error *err) {
    profiles->options = options;
    profiles->sweeper =
        (struct sweeper){"profiles", &options->retention, sweep_profiles, .context = profiles};
    int r = bucket_check(&options->bucket, err);
    r = r ?: path_format(profiles->dir, "%s/" VERSION_DIR, options->dir);
    r = r ?: path_format(profiles->sessions_dir, "%s/" HEAP_SESSIONS_DIR, options->dir);
    r = r ?: open_stores(profiles, err);
    r = r ?: (profiles->briefs = memo_new(MAX_BRIEFS * sizeof(struct brief), free)) ? 0 : -ENOMEM;
    struct symbolizer_options symbolizer = {profiles->dir, profiles->cache, &options->debug_dirs,
                                            &profiles->counters.built_index_count};
    return r ?: (profiles->symbolizer = symbolizer_new(&symbolizer)) ? 0 : -ENOMEM;
}

void profiles_cleanup(struct profiles *profiles) {
    sweeper_stop(&profiles->sweeper);
    memo_free(profiles->briefs);
    symbolizer_free(profiles->symbolizer);
    blobstore_free(profiles->store);
    blobstore_free(profiles->cache);
}

static struct blob_key stacks_key(const struct profile *profile, const HEAP(Process) * process) {
    char name[2 * sizeof(struct time_id)];
    snprintf(name, sizeof(name), "%s-%s", profile->id.text, process->id);
    return blob_key_of("stacks", name);
}

/* --- Reading. Sessions come first, as a profile moves from there to the store. */

int profiles_list(struct profiles *profiles, placed_id_list *ret, struct error *err) {
    AUTO(vector) time_id_list sessions = {0};
    int r = sessions_list(profiles->sessions_dir, &sessions);
    if (r < 0)
        return r;
    return order_list(profiles->store, SUMMARIES, &sessions, ret, err);
}

static int read_object(struct profiles *profiles, const char *area, const char *id,
                       struct profile *ret, struct error *err) {
    AUTO(buffer) struct buffer object = {0};
    return blobstore_pour(profiles->store, blob_key_of(area, id).text, buffer_sink, &object, err)
               ?: profile_decode(buffer_span(&object), ret, err);
}

static int open_stored(struct profiles *profiles, const char *id, bool with_processes,
                       struct profile *ret, struct error *err) {
    AUTO(profile) struct profile head = {0};
    int r = read_object(profiles, SUMMARIES, id, with_processes ? &head : ret, err);
    if (r != 0 || !with_processes || (r = read_object(profiles, PROCESSES, id, ret, err)) != 0)
        return r;
    ret->summary->size_bytes = head.summary->size_bytes;
    return 0;
}

/* A session that is being removed would look smaller than it was, so the store is asked after it.
 */
static int open_by_id(struct profiles *profiles, const char *id, bool with_processes,
                      struct profile *ret, struct error *err) {
    struct error own = {0};
    int r = session_open(profiles->sessions_dir, id, ret, &own);
    if (r == -ENOENT ||
        (r == 0 && !ret->summary->is_live && profiles_has_stored(profiles, id, NULL) > 0)) {
        profile_cleanup(ret);
        own = (struct error){0};
        r = open_stored(profiles, id, with_processes, ret, &own);
    }
    return r == 0 || r == -ENOENT ? r
                                  : error_set(err, r, "profile %s: %s", id, error_text(&own, r));
}

int profiles_open(struct profiles *profiles, const char *id, bool with_processes,
                  struct profile *ret, struct error *err) {
    if (strcmp(id, "latest") != 0) {
        int r = time_id_is_valid(id) ? open_by_id(profiles, id, with_processes, ret, err) : -ENOENT;
        return r == -ENOENT
                   ? error_set(err, r, "there is no profile \"%.64s\"; see `kiln heap list`", id)
                   : r;
    }
    AUTO(vector) placed_id_list ids = {0};
    int r = profiles_list(profiles, &ids, err) ?: -ENOENT;
    for (size_t i = 0; i < ids.count && r == -ENOENT; i++) {
        profile_cleanup(ret);
        r = open_by_id(profiles, ids.items[i].id.text, with_processes, ret, err);
    }
    return r == -ENOENT
               ? error_set(err, r,
                           "there are no profiles yet; make one with `kiln heap run -- COMMAND`")
               : r;
}

static int load_ledger(struct profiles *profiles, struct profile *profile, HEAP(Process) * process,
                       struct stacks *ret) {
    AUTO(buffer) struct buffer ledger = {0};
    int r = session_read_ledger(profile, process->id, MAX_LEDGER_BYTES, &ledger);
    return r
               ?: process_read_stacks(buffer_span(&ledger), profiles->symbolizer, &profile->arena,
                                      process, ret);
}

int profiles_load(struct profiles *profiles, struct profile *profile, HEAP(Process) * process,
                  struct stacks *ret, struct error *err) {
    int r = *profile->session ? load_ledger(profiles, profile, process, ret) : -ENOENT;
    if (r != -ENOENT || (!*profile->session && process->stack_count == 0))
        return r == -ENOENT ? 0 : r;
    AUTO(buffer) struct buffer object = {0};
    struct error own = {0};
    r = blobstore_pour(profiles->store, stacks_key(profile, process).text, buffer_sink, &object,
                       &own)
            ?: stacks_decode(buffer_span(&object), ret, &own);
    /* It was stored meanwhile, and has no stacks. */
    if (r == 0 || (r == -ENOENT && *profile->session))
        return 0;
    return error_set(err, r, "profile %s, process %u: %s", profile->id.text, process->pid,
                     error_text(&own, r));
}

int profiles_has_stored(struct profiles *profiles, const char *id, struct error *err) {
    struct blobstore *store = profiles->store;
    struct error own = {0};
    int r = store->touch(store, blob_key_of(SUMMARIES, id).text, &(uint64_t){0}, &own);
    return r == 0 ? 1 : r == -ENOENT ? 0 : error_set(err, r, "%s", error_text(&own, r));
}

struct brief_place {
    struct profiles *profiles;
    const struct time_id *id;
};

static int load_brief(const void *context, void **ret, size_t *ret_bytes, struct error *err) {
    const struct brief_place *place = context;
    AUTO(profile) struct profile profile = {0};
    int r = open_stored(place->profiles, place->id->text, false, &profile, err);
    struct brief *brief = r == 0 ? malloc(sizeof(*brief)) : NULL;
    if (!brief)
        return r ?: -ENOMEM;
    const HEAP(Profile) *summary = profile.summary;
    *brief =
        (struct brief){*place->id, sum_of((uint64_t)summary->start_unix_ns, summary->duration_ns),
                       summary->size_bytes};
    *ret = brief;
    *ret_bytes = sizeof(*brief);
    return 0;
}

/* The newest first. It leaves out what it cannot read. */
typedef int brief_visitor(void *context, const struct brief *brief, const struct time_id *place,
                          struct error *err);
static int visit_stored(struct profiles *profiles, brief_visitor *visit, void *context,
                        struct error *err) {
    AUTO(vector) placed_id_list ids = {0};
    int r = order_list(profiles->store, SUMMARIES, NULL, &ids, err);
    for (size_t i = 0; i < ids.count && r == 0; i++) {
        AUTO(memo_item) struct memo_item *brief = NULL;
        struct brief_place place = {profiles, &ids.items[i].id};
        if (memo_get(profiles->briefs, place.id->text, load_brief, &place, &brief, NULL) == 0)
            r = visit(context, memo_item_value(brief), &ids.items[i].place, err);
    }
    return r;
}

static int add_to_census(void *context, const struct brief *brief, const struct time_id *place,
                         struct error *err) {
    struct census *census = context;
    census->count++;
    census->bytes += brief->size_bytes;
    return 0;
}

int profiles_count(struct profiles *profiles, struct census *ret, struct error *err) {
    *ret = (struct census){0};
    return sweeper_recall(&profiles->sweeper, ret)
               ? 0
               : visit_stored(profiles, add_to_census, ret, err);
}

/* --- Writing. */

int profiles_put_stacks(struct profiles *profiles, struct profile *profile,
                        const HEAP(Process) * process, struct span object, struct error *err) {
    profile->summary->size_bytes += object.size;
    return blobstore_put(profiles->store, stacks_key(profile, process).text, object, err);
}

int profiles_put_processes(struct profiles *profiles, struct profile *profile, struct error *err) {
    AUTO(buffer) struct buffer object = {0};
    int r = profile_encode(profile->summary, profile->processes.items, profile->processes.count,
                           &object);
    profile->summary->size_bytes += object.size;
    return r
               ?: blobstore_put(profiles->store, blob_key_of(PROCESSES, profile->id.text).text,
                                buffer_span(&object), err);
}

int profiles_put_summary(struct profiles *profiles, const struct profile *profile,
                         struct error *err) {
    int r = order_prepare(profiles->store, SUMMARIES, &profile->id, err);
    if (r < 0)
        return r;
    AUTO(buffer) struct buffer object = {0};
    return profile_encode(profile->summary, NULL, 0, &object)
               ?: blobstore_put(profiles->store, blob_key_of(SUMMARIES, profile->id.text).text,
                                buffer_span(&object), err);
}

/* --- Removing. */

int profiles_remove(struct profiles *profiles, const char *id, struct error *err) {
    struct blobstore *store = profiles->store;
    AUTO(profile) struct profile profile = {0};
    int r = store->remove(store, blob_key_of(SUMMARIES, id).text, err);
    if (r == 0 && read_object(profiles, PROCESSES, id, &profile, NULL) == 0)
        for (size_t i = 0; i < profile.processes.count && r == 0; i++)
            if (profile.processes.items[i]->stack_count > 0)
                r = store->remove(store, stacks_key(&profile, profile.processes.items[i]).text,
                                  err);
    return r ?: store->remove(store, blob_key_of(PROCESSES, id).text, err);
}

struct sweep {
    struct profiles *profiles;
    uint64_t bytes; /* of the newer profiles */
    size_t count;
};

static int expire(void *context, const struct brief *brief, const struct time_id *place,
                  struct error *err) {
    struct sweep *sweep = context;
    const struct retention *retention = &sweep->profiles->options->retention;
    int64_t end_ns = brief->end_unix_ns < INT64_MAX ? (int64_t)brief->end_unix_ns : INT64_MAX;
    int64_t age_ns = clock_read_ns(CLOCK_REALTIME) - order_correct_time(place, end_ns);
    bool is_old = retention->max_age_secs && age_ns > retention->max_age_secs * NS_PER_SECOND;
    bool is_newest = sweep->count++ == 0;
    uint64_t max_bytes = retention->max_bytes ?: UINT64_MAX;
    /* One that is above the limit by itself takes no older ones with it. */
    bool fits = brief->size_bytes <= max_bytes;
    sweep->bytes += fits ? brief->size_bytes : 0;
    if (!is_old && (is_newest || (fits && sweep->bytes <= max_bytes)))
        return sweeper_keep(&sweep->profiles->sweeper, brief->size_bytes);
    counter_add(&sweep->profiles->counters.expired_profile_count, 1);
    return profiles_remove(sweep->profiles, brief->id.text, err);
}

static int add_old(void *ids, const struct blob_listing *blob, struct error *err) {
    return blob->age_seconds < ORPHAN_SECONDS ? 0 : time_id_list_add(ids, blob->name);
}

static int sweep_profiles(void *context, struct sweeper *sweeper, struct error *err) {
    struct profiles *profiles = context;
    struct blobstore *store = profiles->store;
    AUTO(vector) time_id_list old = {0};
    AUTO(vector) placed_id_list whole = {0};
    int r = visit_stored(profiles, expire, &(struct sweep){.profiles = profiles}, err);
    r = r ?: store->list(store, PROCESSES, "", add_old, &old, err);
    r = r ?: profiles_list(profiles, &whole, err);
    vector_sort(&whole, time_id_compare);
    for (size_t i = 0; i < old.count && r == 0; i++)
        if (whole.count == 0 || !bsearch(&old.items[i], whole.items, whole.count,
                                         sizeof(struct placed_id), time_id_compare))
            r = profiles_remove(profiles, old.items[i].text, err);
    return r < 0 ? r : order_sweep(store, SUMMARIES, err);
}
