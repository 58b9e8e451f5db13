#include "services/heap/storage/collector.h"

#include "libs/base/lock.h"
#include "libs/base/log.h"
#include "services/heap/storage/archive.h"
#include "services/heap/storage/sessions.h"

#define QUIET_NS (2 * NS_PER_SECOND)
#define RETRY_NS (30 * NS_PER_SECOND)
#define INDEXING_INTERVAL_NS (5 * NS_PER_SECOND)

enum {
    MAX_INDEXED_LEDGER_BYTES = 16 << 20,
};

static int store_process(struct profiles *profiles, struct profile *profile,
                         HEAP(Process) * process, struct error *err) {
    AUTO(stacks) struct stacks stacks = {0};
    int r = profiles_load(profiles, profile, process, &stacks, err);
    if (r < 0 || process->stack_count == 0)
        return r;
    AUTO(buffer) struct buffer object = {0};
    r = stacks_encode(&stacks, &object);
    if (r < 0)
        return r;
    return profiles_put_stacks(profiles, profile, process, buffer_span(&object), err);
}

static int store(struct collector *collector, struct profile *profile, struct error *err) {
    struct profiles *profiles = collector->profiles;
    VECTOR_EACH (process, &profile->processes) {
        if (collector->is_stopping)
            return error_set(err, -EAGAIN, "the service is stopping");
        int r = store_process(profiles, profile, *process, err);
        if (r < 0)
            return r;
    }
    uint64_t size_bytes = profile->summary->size_bytes;
    int r = profile_sum_up(profile);
    if (r < 0)
        return r;
    HEAP(Profile) *summary = profile->summary;
    summary->size_bytes = size_bytes;
    summary->is_live = false;
    r = profiles_put_processes(profiles, profile, err);
    if (r < 0)
        return r;
    r = profiles_put_summary(profiles, profile, err);
    if (r < 0)
        return r;
    counter_add(&profiles->counters.collected_profile_count, 1);
    counter_add(&profiles->counters.collected_process_count, summary->process_count);
    counter_add(&profiles->counters.killed_process_count, summary->killed_count);
    counter_add(&profiles->counters.unseen_process_count, summary->unseen_count);
    return 0;
}

/* Returns 0 if it was stored before: a crash has then left a part of the session. Otherwise 1. */
static int store_if_new(struct collector *collector, struct profile *profile, struct error *err) {
    int r = catalog_contains(collector->profiles->catalog, profile->id.text, err);
    if (r != 0)
        return r < 0 ? r : 0;
    if (profile->processes.count == 0)
        return 1;
    r = store(collector, profile, err);
    return r < 0 ? r : 1;
}

/* Returns 1 if it has left the profile in `ret`, and 0 if it is live or was stored before. */
static int collect(struct collector *collector, const char *id, int64_t quiet_ns,
                   struct profile *ret, struct error *err) {
    struct profiles *profiles = collector->profiles;
    int r = session_end(profiles->sessions_dir, id, quiet_ns, err);
    if (r <= 0)
        return r == -ENOENT ? 0 : r;
    HOLD(&collector->lock);
    r = session_open(profiles->sessions_dir, id, ret, err);
    if (r == -ENOENT)
        return 0;
    if (r == 0)
        r = store_if_new(collector, ret, err);
    if (r < 0) {
        counter_add(&profiles->counters.failed_collection_count, 1);
        return error_wrap(err, r, "store profile %s", id);
    }
    session_remove(profiles->sessions_dir, id);
    return r;
}

/* An id is taken as it is, so that a profile which cannot be opened can still be removed. */
static int resolve(struct collector *collector, const char *name, struct time_id *ret,
                   struct error *err) {
    if (time_id_is_valid(name)) {
        memcpy(ret->text, name, sizeof(ret->text));
        return 0;
    }
    AUTO(profile) struct profile profile = {0};
    int r = profiles_open(collector->profiles, name, false, &profile, err);
    if (r < 0)
        return r;
    *ret = profile.id;
    return 0;
}

int collector_collect(struct collector *collector, const char *id, struct profile *ret,
                      struct error *err) {
    struct time_id found;
    int r = resolve(collector, id, &found, err);
    if (r < 0)
        return r;
    r = collect(collector, found.text, 0, ret, err);
    if (r != 0)
        return r < 0 ? r : 0;
    profile_cleanup(ret);
    return profiles_open(collector->profiles, found.text, false, ret, err);
}

int collector_import(struct collector *collector, struct span archive, struct profile *ret,
                     struct error *err) {
    /* One at a time bounds their memory, and keeps two of one id apart. */
    HOLD(&collector->lock);
    int r = archive_check(archive, ret, err);
    if (r < 0)
        return r;
    return archive_store(collector->profiles, archive, ret, err);
}

int collector_remove(struct collector *collector, const char *id, struct error *err) {
    struct profiles *profiles = collector->profiles;
    struct time_id found;
    int r = resolve(collector, id, &found, err);
    if (r < 0)
        return r;
    HOLD(&collector->lock);
    r = session_end(profiles->sessions_dir, found.text, 0, err);
    if (r == 0)
        return error_set(err, -EBADFD, "profile %s is live: some process of it still runs",
                         found.text);
    if (r == -ENOENT)
        r = catalog_contains(profiles->catalog, found.text, err);
    if (r < 0)
        return r;
    if (r == 0)
        return catalog_report_missing(profiles->catalog, found.text, err);
    session_remove(profiles->sessions_dir, found.text);
    return catalog_remove(profiles->catalog, found.text, err);
}

/* A binary may be gone by the end, or be in a container. */
static void index_running(struct collector *collector, const char *id) {
    AUTO(profile) struct profile profile = {0};
    if (session_open(collector->profiles->sessions_dir, id, &profile, NULL) < 0)
        return;
    for (size_t i = 0; i < profile.processes.count && !collector->is_stopping; i++) {
        const HEAP(Process) *process = profile.processes.items[i];
        AUTO(buffer) struct buffer ledger = {0};
        if (process->state == HEAP_ENUM(STATE, RUNNING) &&
            session_read_ledger(&profile, process->id, MAX_INDEXED_LEDGER_BYTES, &ledger) == 0)
            process_index_modules(buffer_span(&ledger), collector->profiles->symbolizer);
    }
}

bool collector_poll(struct collector *collector) {
    AUTO(vector) time_id_list ids = {0};
    int64_t now_ns = clock_monotonic_ns();
    bool has_live = false;
    bool indexes = now_ns >= collector->next_indexing_ns;
    bool retries = now_ns >= collector->next_try_ns;
    sessions_list(collector->profiles->sessions_dir, &ids);
    for (size_t i = 0; i < ids.count && !collector->is_stopping; i++) {
        const char *id = ids.items[i].text;
        AUTO(profile) struct profile profile = {0};
        struct error err = {0};
        /* One that failed has ended, and is not to hold up the others each second. */
        if (!retries && session_has_ended(collector->profiles->sessions_dir, id))
            continue;
        int r = collect(collector, id, QUIET_NS, &profile, &err);
        if (r < 0) {
            log_warning("%s", error_text(&err, r));
            collector->next_try_ns = now_ns + RETRY_NS;
        }
        has_live |= r == 0;
        if (r == 0 && indexes) {
            index_running(collector, id);
            collector->next_indexing_ns = now_ns + INDEXING_INTERVAL_NS;
        }
    }
    return has_live;
}
