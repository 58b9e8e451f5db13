#include "services/cache/daemon/cache.h"

#include <fcntl.h>

#include "libs/base/clock.h"
#include "libs/base/sha256.h"
#include "libs/base/text.h"
#include "services/cache/action/layout.h"
#include "services/cache/daemon/checkouts/import.h"
#include "services/cache/daemon/explain/build_files.h"
#include "services/cache/daemon/explain/history.h"
#include "services/cache/daemon/remote/remotes.h"
#include "services/cache/daemon/store/artifact_store.h"
#include "services/cache/daemon/store/maintenance.h"
#include "services/cache/daemon/store/request_cache.h"
#include "services/cache/daemon/validate/finalize_entry.h"
#include "services/cache/daemon/validate/output_watch.h"

enum {
    DEFAULT_MAX_MEMORY_BYTES = 32 << 20,
};

struct cache {
    char *dir;
    int dir_fd;
    struct checksum processor;
    struct validator validator;
    struct request_cache *requests;
    struct counters counters;
    struct miss_log misses;
    struct build_files builds;
    struct maintenance *maintenance;
    struct farm *farm;
    struct output_watch *outputs;
};

int cache_open(const struct cache_options *options, struct cache **ret, struct error *err) {
    AUTO(cache) struct cache *cache = calloc(1, sizeof(*cache));
    if (!cache)
        return -ENOMEM;
    cache->dir_fd = open(options->dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int r = cache->dir_fd < 0 ? negative_errno() : 0;
    counters_load(&cache->counters, cache->dir_fd);
    cache->misses = (struct miss_log){cache->dir_fd, PTHREAD_MUTEX_INITIALIZER};
    cache->builds.mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    cache->processor = options->processor;
    cache->validator.disk = options->disk ?: &real_disk;
    cache->dir = strdup(options->dir);
    /* What a killed daemon was writing. */
    store_files_sweep(cache->dir_fd, STAGING_DIR, true, &(struct usage){0});
    struct maintenance_options maintenance = {cache->dir_fd, &cache->counters,
                                              options->max_size_bytes, options->cold_seconds};
    if (r < 0 || (r = cache->dir ? 0 : -ENOMEM) < 0 ||
        (r = metadata_cache_new(cache->validator.disk, &cache->validator.metadata)) < 0 ||
        (r = toolchain_digests_new(cache->dir_fd, cache->validator.disk,
                                   &cache->validator.toolchain)) < 0 ||
        (r = stat_thread_new(&cache->validator.stat_thread)) < 0 ||
        (r = request_cache_new(cache->dir_fd, options->max_memory_bytes ?: DEFAULT_MAX_MEMORY_BYTES,
                               &cache->requests)) < 0 ||
        (r = input_watch_new(cache->validator.disk, &cache->validator.watch)) < 0 ||
        (r = output_watch_new(&cache->outputs)) < 0 ||
        (r = maintenance_new(&maintenance, &cache->maintenance)) < 0 ||
        (r = farm_new(&(struct farm_options){cache->dir_fd, &cache->validator, &cache->counters,
                                             cache->maintenance},
                      &cache->farm)) < 0)
        return error_wrap(err, r, "open the cache in %s", options->dir);
    *ret = MOVE(cache);
    return 0;
}

void cache_free(struct cache *cache) {
    if (!cache)
        return;
    farm_free(cache->farm);
    maintenance_free(cache->maintenance);
    cache_save_counters(cache);
    build_files_cleanup(&cache->builds);
    request_cache_free(cache->requests);
    input_watch_free(cache->validator.watch);
    output_watch_free(cache->outputs);
    toolchain_digests_free(cache->validator.toolchain);
    stat_thread_free(cache->validator.stat_thread);
    metadata_cache_free(cache->validator.metadata);
    fd_cleanup(&cache->dir_fd);
    free(cache->dir);
    free(cache);
}

/* --- Hits. */

/* The launcher leaves the processor to the daemon, where CPUID is asked just once. */
static struct query complete(const struct cache *cache, struct query query) {
    query.conditions.values[CONDITION_PROCESSOR] = cache->processor;
    return query;
}

/* On a hit, returns 1 and appends the result. Else explains the latest entry's mismatch, unless
 * `cause` is NULL or there is no entry. */
static int match(struct cache *cache, const struct query *query, struct hit *hit,
                 struct cause *cause) {
    int64_t mark = clock_monotonic_ns();
    hit->key = sha256_of(query->command);
    struct entry_list *graph;
    int r = request_cache_take(cache->requests, &hit->key, &graph);
    if (r < 0)
        return r;
    hit->tally.request_cache_lookup_ns += clock_lap_ns(&mark);

    size_t index = 0;
    while (
        index < graph->count &&
        !validator_matches(&cache->validator, &graph->entries[index]->inputs, query, &hit->tally))
        index++;

    clock_lap_ns(&mark);
    bool is_hit = index < graph->count;
    if (is_hit) {
        buffer_append(&hit->result, graph->entries[index]->result.data,
                      graph->entries[index]->result.size);
        build_files_list(query, &graph->entries[index]->inputs, &hit->inputs);
        entry_list_touch(graph, index);
    } else if (cause && graph->count > 0) {
        validator_explain(&cache->validator, &graph->entries[0]->inputs, query, cause);
    } else if (cause && graph->was_damaged) {
        cause->kind = CAUSE_DAMAGED;
    }
    request_cache_return(cache->requests, graph, false);
    hit->tally.bookkeeping_ns += clock_lap_ns(&mark);
    return hit->result.failed ? -ENOMEM : is_hit;
}

/* Before the launcher has its answer, since the build may end right after that. Returns 1. */
static int log_hit(struct cache *cache, const struct query *query, struct hit *hit) {
    if (!query->command_id)
        return 1;
    struct output outputs[MAX_OUTPUTS];
    struct result result = {0};
    struct cursor in = cursor_over(buffer_span(&hit->result));
    result_decode(&in, outputs, &result);
    build_files_add(&cache->builds, query, buffer_span(&hit->inputs), &result, &hit->tally);
    return 1;
}

int cache_lookup(struct cache *cache, const struct query *query, struct hit *hit) {
    struct query completed = complete(cache, *query);
    int r = match(cache, &completed, hit, NULL);
    return r > 0 ? log_hit(cache, query, hit) : r;
}

static int check_artifact(const struct cache *cache, const struct artifact *artifact) {
    return artifact_store_check(cache->dir_fd, artifact);
}

static int note_use(const struct cache *cache, const struct artifact *artifact) {
    maintenance_note_use(cache->maintenance, ARTIFACTS_DIR, &artifact->digest);
    return 0;
}

/* Returns the first error. */
static int visit_artifacts(const struct cache *cache, const struct hit *hit,
                           int (*visit)(const struct cache *cache,
                                        const struct artifact *artifact)) {
    struct output outputs[MAX_OUTPUTS];
    struct result result = {0};
    struct cursor in = cursor_over(buffer_span(&hit->result));
    result_decode(&in, outputs, &result);
    struct artifact artifacts[MAX_ARTIFACTS];
    int r = in.failed ? -EBADMSG : 0;
    for (size_t i = 0, count = result_list_artifacts(&result, artifacts); i < count && r >= 0; i++)
        r = visit(cache, &artifacts[i]);
    return r;
}

/* Takes the entry. Returns the number of bytes written. */
static int64_t add_entry(struct cache *cache, const struct search *search, struct entry *entry) {
    AUTO(entry) struct entry *held = entry;
    AUTO(entry_list) struct entry_list *graph = NULL;
    struct digest key = sha256_of(search->query.command);
    int64_t size = request_cache_take(cache->requests, &key, &graph);
    if (size < 0)
        return size;
    entry_list_add(graph, MOVE(held));
    if ((size = entry_list_save(cache->dir_fd, graph)) < 0)
        return size;
    request_cache_return(cache->requests, MOVE(graph), true);
    return size + (int64_t)(history_add(cache->dir_fd, search) +
                            adoption_offer(cache->dir_fd, search, &key));
}

static void publish_proof(struct cache *cache, const struct search *search, const struct hit *hit,
                          const struct digest *identity) {
    struct output outputs[MAX_OUTPUTS];
    struct result result = {0};
    struct cursor in = cursor_over(buffer_span(&hit->result));
    result_decode(&in, outputs, &result);
    if (!in.failed)
        remote_publish_proof(cache->farm, search, &result, identity);
}

static bool adopt(struct cache *cache, const struct search *search, struct expander *expander,
                  struct hit *hit, struct cause *objection, struct error *notice) {
    int64_t mark = clock_monotonic_ns();
    uint64_t growth_bytes = 0;
    bool has_expanded = false;
    struct adopter adopter = {cache->dir_fd, &cache->validator, search,       objection,
                              &growth_bytes, expander,          &has_expanded};
    AUTO(entry) struct entry *entry = adoption_find(&adopter, &hit->key);
    hit->tally.other_checkout_count = entry != NULL;
    if (!entry)
        hit->tally.remote_hit_count =
            (entry = remote_lookup(cache->farm, &adopter, notice)) != NULL;
    bool is_found = entry;
    hit->result.size = 0;
    if (is_found) {
        buffer_append(&hit->result, entry->result.data, entry->result.size);
        build_files_list(&search->query, &entry->inputs, &hit->inputs);
    }
    struct digest identity = is_found ? entry->identity : (struct digest){0};
    int64_t size = !is_found || search->is_read_only ? 0 : add_entry(cache, search, MOVE(entry));
    if (size > 0 && has_expanded)
        publish_proof(cache, search, hit, &identity);
    growth_bytes += size > 0 ? (uint64_t)size : 0;
    if (growth_bytes > 0)
        maintenance_note_growth(cache->maintenance, growth_bytes);
    hit->tally.cross_root_validate_ns = clock_lap_ns(&mark);
    return is_found && !hit->result.failed;
}

int cache_search(struct cache *cache, const struct search *request, struct expander *expander,
                 struct hit *hit, struct cause *ret_cause, struct error *notice) {
    struct search search = *request;
    search.query = complete(cache, search.query);
    struct cause cause = {0};
    int r = match(cache, &search.query, hit, &cause);
    if (r < 0)
        return r;
    if (r > 0) {
        int64_t mark = clock_monotonic_ns();
        r = visit_artifacts(cache, hit, check_artifact);
        hit->tally.artifact_lookup_ns = clock_lap_ns(&mark);
        if (r == 0)
            return log_hit(cache, &search.query, hit);
        cause.kind = r == -EBADMSG ? CAUSE_DAMAGED : CAUSE_EVICTED;
    }
    if (cause.kind == CAUSE_DAMAGED)
        counters_add(&cache->counters, &(struct tally){.damaged_count = 1});

    struct cause objection = {0};
    if (adopt(cache, &search, expander, hit, &objection, notice))
        return log_hit(cache, &search.query, hit);
    if (cause.kind == CAUSE_FIRST_SEEN)
        history_explain(cache->dir_fd, &search, &cause);
    /* For a crate from a registry, the flags that differ are just the other checkout's paths. */
    bool prefers_objection =
        cause.kind == CAUSE_FIRST_SEEN ||
        (cause.kind == CAUSE_FLAG_DIFFERS && objection.kind != CAUSE_REMOTE_AWAY);
    *ret_cause = prefers_objection && objection.kind != CAUSE_FIRST_SEEN ? objection : cause;
    return 0;
}

static void order_spares(const struct cache *cache, const struct hit *hit,
                         const struct delivery *delivery) {
    /* A machine that takes its hits from a shared store is often used for one build only. */
    if (hit->tally.remote_hit_count)
        return;
    struct output outputs[MAX_OUTPUTS];
    struct result result = {0};
    struct cursor in = cursor_over(buffer_span(&hit->result));
    result_decode(&in, outputs, &result);
    for (size_t i = 0; i < result.output_count; i++)
        if (delivery_asks_for_spare(delivery, i))
            maintenance_order_spare(cache->maintenance, &outputs[i].artifact);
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
    counters_add(&cache->counters, &tally);
    maintenance_note_use(cache->maintenance, COMMANDS_DIR, &hit->key);
    visit_artifacts(cache, hit, note_use);
    order_spares(cache, hit, delivery);
}

/* --- Misses. */

static uint64_t size_of(const struct record *record, const struct result *result) {
    uint64_t bytes = record->streams[0].size + record->streams[1].size;
    for (size_t i = 0; i < result->output_count; i++)
        bytes += result->outputs[i].flags & OUTPUT_DIRECTORY ? 0 : result->outputs[i].stamp.size;
    return bytes;
}

/* rustc's outputs are large, and it never writes into an old one. But under cargo's pipelining
 * others are reading an .rmeta by now, and would take its new ctime for a change. */
static bool may_link(const struct record *record, const struct entry *entry,
                     const struct output *output) {
    return record->may_link && (entry->inputs.traits & TRAIT_RUST) &&
           !(output->flags & ~OUTPUT_EXACT_MODE) && !text_ends_with(output->path, ".rmeta");
}

/* Also fails as output_watch_check does. */
static int store_output(struct cache *cache, const struct record *record, const struct entry *entry,
                        struct output *output) {
    int r = artifact_store_put_output(cache->dir_fd, cache->validator.metadata,
                                      may_link(record, entry, output), output);
    if (r < 0 || !record->run_id)
        return r;
    return output_watch_check(cache->outputs, record->run_id, output->path, &output->stamp);
}

static int store_result(struct cache *cache, const struct record *record, struct result *result,
                        struct entry *entry) {
    int r = 0;
    for (size_t i = 0; i < result->output_count && r >= 0; i++) {
        struct output *output = &result->outputs[i];
        if (!(output->flags & OUTPUT_DIRECTORY))
            r = store_output(cache, record, entry, output);
        output->stamp = (struct stamp){0};
    }
    for (int i = 0; i < STREAM_COUNT && r >= 0; i++)
        r = artifact_store_put_bytes(cache->dir_fd, record->streams[i], &result->streams[i]);
    result->compile_ns = record->compiler_exec_ns;
    return r < 0 ? r : entry_encode_result(entry, result);
}

/* Whether the run is not so large that it would push out the rest of the store. */
static bool fits(struct cache *cache, const struct record *record, const struct result *result,
                 struct cause *ret_cause) {
    const char *objection = maintenance_why_too_large(cache->maintenance, size_of(record, result));
    if (objection)
        *ret_cause = cause_of_reason(REASON_TOO_LARGE, objection);
    return !objection;
}

static int store(struct cache *cache, const struct record *record, struct result *result,
                 struct entry **entry) {
    uint64_t bytes = size_of(record, result);
    if (!maintenance_has_room(cache->maintenance, bytes))
        return -ENOSPC;
    int64_t r = store_result(cache, record, result, *entry);
    struct digest identity = (*entry)->identity;
    unsigned conditions = (*entry)->inputs.relevant;
    if (r >= 0)
        r = add_entry(cache, &record->search, MOVE(*entry));
    if (r >= 0)
        remote_publish(cache->farm, &record->search, result, &identity, conditions);
    maintenance_note_growth(cache->maintenance, bytes + (r > 0 ? (uint64_t)r : 0));
    return r < 0 ? (int)r : 0;
}

static enum reason reason_of_failure(int code) {
    if (code == -ESTALE)
        return REASON_OUTPUT_CHANGED;
    return code == -ENODATA ? REASON_CANNOT_WATCH : REASON_STORE_FAILED;
}

int cache_store(struct cache *cache, struct record *record, struct error *err) {
    int64_t mark = clock_monotonic_ns();
    AUTO(entry) struct entry *entry = calloc(1, sizeof(*entry));
    if (!entry)
        return -ENOMEM;
    record->search.query = complete(cache, record->search.query);
    struct output outputs[MAX_OUTPUTS];
    struct result result = {0};
    struct cursor in = cursor_over(record->observation);
    input_set_decode(&in, &entry->arena, &entry->inputs);
    result_decode(&in, outputs, &result);
    struct cause *cause = &record->miss.cause;
    if (!cursor_is_done(&in))
        *cause = cause_of_reason(REASON_CANNOT_OBSERVE, NULL);
    bool is_sealed = cursor_is_done(&in) && fits(cache, record, &result, cause) &&
                     finalize_entry(&cache->validator, record, &result, entry, cause);
    struct tally tally = {.miss_count = 1, .hash_all_ns = clock_lap_ns(&mark)};

    const struct query *query = &record->search.query;
    AUTO(buffer) struct buffer inputs = {0};
    if (cursor_is_done(&in))
        build_files_list(query, &entry->inputs, &inputs);
    int r = is_sealed ? store(cache, record, &result, &entry) : 0;
    output_watch_forget(cache->outputs, record->run_id);
    if (r < 0)
        *cause = cause_of_reason(reason_of_failure(r), NULL);
    if (!is_sealed || r < 0) {
        cache_count_uncached(cache, &record->miss);
        build_files_add(&cache->builds, query, buffer_span(&inputs), &result, &tally);
        return cause->reason == REASON_STORE_FAILED
                   ? error_wrap(err, r, "cannot write to KILN_DIR (%s)", cache->dir)
                   : 0;
    }
    miss_log_add(&cache->misses, &record->miss, &result);
    tally.artifact_store_ns = clock_lap_ns(&mark);
    tally.compiler_exec_ns = record->compiler_exec_ns;
    tally.include_scan_ns = record->include_scan_ns;
    tally.total_miss_ns = record->elapsed_ns + tally.hash_all_ns + tally.artifact_store_ns;
    counters_add(&cache->counters, &tally);
    build_files_add(&cache->builds, query, buffer_span(&inputs), &result, &tally);
    return 0;
}

void cache_count_uncached(struct cache *cache, const struct miss *miss) {
    struct tally tally = {0};
    tally.uncached[miss->cause.reason] = 1;
    miss_log_add(&cache->misses, miss, NULL);
    counters_add(&cache->counters, &tally);
}

void cache_expect_run(struct cache *cache) {
    input_watch_take_events(cache->validator.watch);
}

int cache_unshare(struct cache *cache, const char *path) {
    return artifact_store_unshare(cache->dir_fd, path);
}

int cache_watch(struct cache *cache, uint64_t run_id, const char *path, bool is_renamed,
                struct error *err) {
    int r = output_watch_add(cache->outputs, run_id, path, is_renamed);
    if (r == -EMFILE || r == -ENOSPC)
        return error_set(err, r, "no output can be watched: raise fs.inotify.max_user_%s",
                         r == -EMFILE ? "instances" : "watches");
    return r < 0 ? error_wrap(err, r, "watch %s", path) : 0;
}

int cache_digest(struct cache *cache, const char *path, const struct stamp *stamp,
                 struct digest *ret) {
    struct stamp now;
    struct file_facts facts;
    if (cache->validator.disk->look(path, &now) < 0 || !stamp_equal(&now, stamp))
        return -ESTALE;
    int r = input_watch_add(cache->validator.watch, path);
    if (r < 0)
        return r;
    r = metadata_cache_get(cache->validator.metadata, path, stamp, &facts);
    if (r >= 0)
        *ret = facts.digest;
    return r;
}

/* --- The store as a whole. */

struct counters *cache_counters(struct cache *cache) {
    return &cache->counters;
}

struct farm *cache_farm(struct cache *cache) {
    return cache->farm;
}

struct miss_log *cache_misses(struct cache *cache) {
    return &cache->misses;
}

int cache_save_counters(struct cache *cache) {
    return counters_save(&cache->counters, cache->dir_fd);
}

static int sweep(struct cache *cache, bool remove, struct cache_usage *ret, struct error *err) {
    *ret = (struct cache_usage){0};
    int r = store_files_sweep(cache->dir_fd, SIBLINGS_DIR, remove, &ret->hints)
                ?: store_files_sweep(cache->dir_fd, HISTORY_DIR, remove, &ret->hints)
                ?: store_files_sweep(cache->dir_fd, COMMANDS_DIR, remove, &ret->commands);
    if (remove)
        request_cache_clear(cache->requests);
    if (r >= 0)
        r = store_files_sweep(cache->dir_fd, ARTIFACTS_DIR, remove, &ret->artifacts);
    if (r >= 0)
        r = store_files_sweep(cache->dir_fd, SPARES_DIR, remove, &ret->spares);
    return r < 0 ? error_wrap(err, r, "%s %s/cache", remove ? "clear" : "measure", cache->dir) : 0;
}

int cache_measure(struct cache *cache, struct cache_usage *ret, struct error *err) {
    return sweep(cache, false, ret, err);
}

int cache_clear(struct cache *cache, struct cache_usage *ret, struct error *err) {
    return sweep(cache, true, ret, err);
}

int cache_verify(struct cache *cache, struct verdict *ret, struct error *err) {
    int r = verify_store(cache->dir_fd, ret);
    request_cache_clear(cache->requests);
    return r < 0 ? error_wrap(err, r, "verify %s/cache", cache->dir) : 0;
}
