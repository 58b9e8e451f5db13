#include "services/cache/daemon/store_run.h"

#include "libs/base/clock.h"
#include "services/cache/daemon/cache_parts.h"
#include "services/cache/daemon/publish.h"
#include "services/cache/daemon/validate/finalize_entry.h"
#include "services/cache/tools/lookup.h"

static uint64_t size_of(const struct record *record, const struct result *result) {
    uint64_t bytes = record->streams[0].size + record->streams[1].size;
    for (size_t i = 0; i < result->output_count; i++)
        bytes += output_has_artifact(&result->outputs[i]) ? result->outputs[i].stamp.size : 0;
    return bytes;
}

static bool may_link(const struct record *record, const struct entry *entry,
                     const struct output *output) {
    bool (*allows)(const struct output *) = ANY_TOOL(entry->inputs.tools, entry.may_link);
    return record->may_link && allows && allows(output);
}

/* Fills in the artifact. Returns -ESTALE if the output is no longer as the tool left it, and also
 * fails as output_watch_check does. */
static int store_output(struct cache *cache, const struct record *record, const struct entry *entry,
                        struct output *output) {
    struct file_facts facts;
    if (metadata_cache_get_output(cache->validator.metadata, output->path, &output->stamp, &facts) <
        0)
        return -ESTALE;
    output->artifact = (struct artifact){output->stamp.size, facts.digest, facts.checksum};
    int r = local_store_put_output(cache->store, output, may_link(record, entry, output));
    /* A tree comes in a file of the launcher's. */
    if (output->flags & OUTPUT_TREE)
        output->path = query_directory(&record->search.query);
    if (r < 0 || !record->run_id)
        return r;
    return output_watch_check(cache->outputs, record->run_id, output->path, &output->stamp);
}

static int store_artifacts(struct cache *cache, const struct record *record, struct result *result,
                           const struct entry *entry) {
    for (size_t i = 0; i < result->output_count; i++) {
        struct output *output = &result->outputs[i];
        int r = output_has_artifact(output) ? store_output(cache, record, entry, output) : 0;
        if (r < 0)
            return r;
    }
    for (int i = 0; i < STREAM_COUNT; i++) {
        int r = local_store_put_bytes(cache->store, record->streams[i], &result->streams[i]);
        if (r < 0)
            return r;
    }
    return 0;
}

struct run_store {
    struct release release;
    struct cache *cache;
    struct record *record;
    struct result *result;
    const struct entry *entry;
    struct waiter *waiter;
    int error; /* of storing the artifacts */
    uint64_t store_ns;
};

/* Whether the launcher has to stay until the entry is there. */
static bool must_wait(const struct run_store *run) {
    const struct search *search = &run->record->search;
    /* The key in a shared store has the digest even of a large source, which is yet to be read. */
    if (search->output_allowlist.size > 0 && *search->subject &&
        digest_equal(&search->query.operand_digest, &(struct digest){0}))
        return true;
    /* The next command would still hit the entry that this one is to replace. */
    if (run->record->miss.cause.kind == CAUSE_RECOMPUTED)
        return true;
    /* A build's log is to have the outcome, and the command's files before the build ends. And if
     * entries cannot be written, a launcher must be there to tell the user. */
    return search->query.command_id || run->cache->is_unwritable;
}

static bool store_and_release(struct release *release, bool needs_files) {
    struct run_store *run = (struct run_store *)release;
    int64_t mark = clock_monotonic_ns();
    run->error = local_store_has_room(run->cache->store, size_of(run->record, run->result))
                     ? store_artifacts(run->cache, run->record, run->result, run->entry)
                     : -ENOSPC;
    run->store_ns = clock_lap_ns(&mark);
    if (run->error == 0 && run->waiter && !needs_files && !must_wait(run))
        run->waiter->let_go(run->waiter, &run->record->miss.cause);
    return run->error == 0;
}

static int open_stored_output(void *release, const struct output *output) {
    return local_store_open_artifact(((struct run_store *)release)->cache->store,
                                     &output->artifact);
}

/* Stores the artifacts and completes the entry. If not, either the run has an error, or the
 * record's cause is the reason not to store it. */
static bool prepare_entry(struct run_store *run, struct entry *entry) {
    struct record *record = run->record;
    const char *too_large =
        local_store_why_too_large(run->cache->store, size_of(record, run->result));
    if (too_large) {
        record->miss.cause = cause_of_reason(REASON_TOO_LARGE, too_large);
        return false;
    }
    return finalize_entry(&run->cache->validator, record, run->result, &run->release, entry,
                          &record->miss.cause);
}

/* Takes the entry. */
static int store_entry(struct cache *cache, const struct record *record, struct result *result,
                       struct entry *entry) {
    AUTO(entry) struct entry *held = entry;
    for (size_t i = 0; i < result->output_count; i++)
        result->outputs[i].stamp = (struct stamp){0};
    result->compile_ns = record->compiler_exec_ns;
    result->reads_input = record->reads_input;
    int r = entry_encode_result(entry, result);
    if (r < 0)
        return r;
    return cache_publish(cache, PUBLICATION_RUN, &record->search, result, MOVE(held));
}

static enum reason reason_of_failure(int code) {
    if (code == -ESTALE)
        return REASON_OUTPUT_CHANGED;
    return code == -ENODATA ? REASON_CANNOT_WATCH : REASON_STORE_FAILED;
}

int cache_store(struct cache *cache, struct record *record, struct waiter *waiter,
                struct error *err) {
    int64_t mark = clock_monotonic_ns();
    AUTO(entry) struct entry *entry = calloc(1, sizeof(*entry));
    if (!entry)
        return -ENOMEM;
    struct query *query = &record->search.query;
    cache_complete_query(cache, query);
    struct output outputs[MAX_OUTPUTS];
    struct result result = {0};
    struct cursor in = cursor_over(record->observation);
    input_set_decode(&in, &entry->arena, &entry->inputs);
    result_decode(&in, outputs, &result);
    bool is_decoded = cursor_is_done(&in);
    struct cause *cause = &record->miss.cause;
    if (!is_decoded)
        *cause = cause_of_reason(REASON_CANNOT_OBSERVE, NULL);
    struct run_store run = {
        {store_and_release, open_stored_output}, cache, record, &result, entry, .waiter = waiter};
    bool may_store = is_decoded && prepare_entry(&run, entry);
    struct tally tally = {.miss_count = 1, .hash_all_ns = clock_lap_ns(&mark) - run.store_ns};

    AUTO(buffer) struct buffer inputs = {0};
    if (is_decoded)
        build_files_list(query, &entry->inputs, &inputs);
    int r = may_store ? store_entry(cache, record, &result, MOVE(entry)) : run.error;
    if (may_store)
        cache->is_unwritable = r < 0;
    local_store_enforce_limit(cache->store);
    output_watch_forget(cache->outputs, record->run_id);
    if (r < 0)
        *cause = cause_of_reason(reason_of_failure(r), NULL);
    if (!may_store || r < 0) {
        cache_count_uncached(cache, &record->miss);
        build_files_add(&cache->builds, query, buffer_span(&inputs), &result, &tally);
        return cause->reason == REASON_STORE_FAILED
                   ? error_wrap(err, r, "cannot write to KILN_DIR (%s)", cache->dir)
                   : 0;
    }
    remotes_log_miss(cache->remotes, &record->search, &cache->misses, &record->miss, &result);
    tally.artifact_store_ns = clock_lap_ns(&mark) + run.store_ns;
    tally.compiler_exec_ns = record->compiler_exec_ns;
    tally.include_scan_ns = record->include_scan_ns;
    tally.total_miss_ns = record->elapsed_ns + tally.hash_all_ns + tally.artifact_store_ns;
    counters_add(local_store_counters(cache->store), &tally);
    build_files_add(&cache->builds, query, buffer_span(&inputs), &result, &tally);
    return 0;
}

void cache_take_audit(struct cache *cache, struct audit_report *report) {
    enum cause_kind verdict = report->miss.cause.kind;
    struct tally tally = {
        .miss_count = !report->will_be_stored,
        .audit_count = 1,
        .audit_difference_count = verdict != CAUSE_AUDITED,
    };
    if (verdict != CAUSE_AUDITED) {
        struct query *query = &report->search.query;
        cache_complete_query(cache, query);
        struct digest key = query_key(query, query->command);
        remotes_retire(cache->remotes, &report->search);
        archives_retire(&cache->archives, &report->search);
        local_store_remove_entries(cache->store, &key, report->result);
    }
    if (!report->will_be_stored) {
        tally.compiler_exec_ns = tally.total_miss_ns = report->miss.duration_ns;
        miss_log_add(&cache->misses, &report->miss, NULL);
    }
    counters_add(local_store_counters(cache->store), &tally);
}

void cache_count_uncached(struct cache *cache, const struct miss *miss) {
    struct tally tally = {0};
    tally.uncached[miss->cause.reason] = 1;
    miss_log_add(&cache->misses, miss, NULL);
    counters_add(local_store_counters(cache->store), &tally);
}
