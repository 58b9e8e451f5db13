#include "services/cache/cache.h"

#include <fcntl.h>

#include "libs/base/clock.h"
#include "libs/base/sha256.h"
#include "services/cache/artifact_store.h"
#include "services/cache/checker.h"
#include "services/cache/common/layout.h"
#include "services/cache/common/markers.h"
#include "services/cache/request_cache.h"

enum {
    DEFAULT_MAX_MEMORY_BYTES = 32 << 20,
};

struct cache {
    char *dir;
    int dir_fd;
    struct checksum processor;
    struct checker checker;
    struct request_cache *requests;
    struct counters counters;
};

int cache_open(const struct cache_options *options, struct cache **ret, struct error *err) {
    AUTO(cache) struct cache *cache = calloc(1, sizeof(*cache));
    if (!cache)
        return -ENOMEM;
    cache->dir_fd = open(options->dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int r = cache->dir_fd < 0 ? negative_errno() : 0;
    counters_load(&cache->counters, cache->dir_fd);
    cache->processor = options->processor;
    cache->checker.disk = options->disk ?: &real_disk;
    cache->dir = strdup(options->dir);
    if (r < 0 || (r = cache->dir ? 0 : -ENOMEM) < 0 ||
        (r = metadata_cache_new(cache->checker.disk, &cache->checker.metadata)) < 0 ||
        (r = helper_new(&cache->checker.helper)) < 0 ||
        (r = request_cache_new(cache->dir_fd, options->max_memory_bytes ?: DEFAULT_MAX_MEMORY_BYTES,
                               &cache->requests)) < 0)
        return error_wrap(err, r, "open the cache in %s", options->dir);
    /* What a killed daemon was writing. */
    store_files_sweep(cache->dir_fd, STAGING_DIR, true, &(struct usage){0});
    *ret = MOVE(cache);
    return 0;
}

void cache_free(struct cache *cache) {
    if (!cache)
        return;
    cache_save_counters(cache);
    request_cache_free(cache->requests);
    helper_free(cache->checker.helper);
    metadata_cache_free(cache->checker.metadata);
    fd_cleanup(&cache->dir_fd);
    free(cache->dir);
    free(cache);
}

static struct conditions conditions_of(const struct cache *cache, const struct query *query) {
    struct conditions conditions = query->conditions;
    conditions.values[CONDITION_PROCESSOR] = cache->processor;
    return conditions;
}

static int take_graph(struct cache *cache, const struct query *query, struct depgraph **ret) {
    struct digest key = sha256_of(query->command);
    return request_cache_take(cache->requests, &key, ret);
}

int cache_lookup(struct cache *cache, const struct query *query, struct buffer *result,
                 struct tally *tally) {
    int64_t mark = clock_monotonic_ns();
    struct depgraph *graph;
    int r = take_graph(cache, query, &graph);
    if (r < 0)
        return r;
    struct conditions conditions = conditions_of(cache, query);
    tally->request_cache_lookup_ns += clock_lap_ns(&mark);

    size_t index = 0;
    while (index < graph->count &&
           !checker_matches(&cache->checker, &graph->entries[index]->inputs, &conditions, tally))
        index++;

    clock_lap_ns(&mark);
    bool hit = index < graph->count;
    if (hit) {
        buffer_append(result, graph->entries[index]->result.data,
                      graph->entries[index]->result.size);
        depgraph_touch(graph, index);
    }
    request_cache_return(cache->requests, graph, false);
    tally->bookkeeping_ns += clock_lap_ns(&mark);
    return result->failed ? -ENOMEM : hit;
}

/* Completes the entry's inputs, or returns why they do not account for the run. */
static enum reason seal_inputs(struct cache *cache, const struct record *record,
                               struct entry *entry) {
    struct input_set *inputs = &entry->inputs;
    unsigned markers = markers_in(record->query.command);
    if (checker_seal(&cache->checker, inputs, &markers) < 0)
        return REASON_INPUT_CHANGED;
    inputs->relevant |= record->relevant | markers_conditions(markers);
    if (record->streams[0].size > 0 || record->streams[1].size > 0)
        inputs->relevant |= 1U << CONDITION_TERMINAL;
    inputs->conditions = conditions_of(cache, &record->query);
    entry->identity = input_set_identity(inputs);
    return markers_reason(markers);
}

static int store_result(struct cache *cache, const struct record *record, struct result *result,
                        struct entry *entry) {
    int r = 0;
    for (size_t i = 0; i < result->output_count && r >= 0; i++) {
        struct output *output = &result->outputs[i];
        r = artifact_store_put_output(cache->dir_fd, output, &output->artifact);
        output->stamp = (struct stamp){0};
    }
    for (int i = 0; i < STREAM_COUNT && r >= 0; i++)
        r = artifact_store_put_bytes(cache->dir_fd, record->streams[i], &result->streams[i]);
    if (r < 0)
        return r;
    result->compile_ns = record->compiler_exec_ns;
    AUTO(buffer) struct buffer encoded = {0};
    result_encode(result, &encoded);
    return encoded.failed ? -ENOMEM : entry_set_result(entry, buffer_span(&encoded));
}

static int store_entry(struct cache *cache, const struct query *query, struct entry **entry) {
    AUTO(depgraph) struct depgraph *graph = NULL;
    int r = take_graph(cache, query, &graph);
    if (r < 0)
        return r;
    depgraph_add(graph, MOVE(*entry));
    r = depgraph_save(cache->dir_fd, graph);
    if (r >= 0)
        request_cache_return(cache->requests, MOVE(graph), true);
    return r;
}

int cache_store(struct cache *cache, const struct record *record, struct error *err) {
    int64_t mark = clock_monotonic_ns();
    AUTO(entry) struct entry *entry = calloc(1, sizeof(*entry));
    if (!entry)
        return -ENOMEM;
    struct output outputs[MAX_OUTPUTS];
    struct result result = {0};
    struct cursor in = cursor_over(record->observation);
    input_set_decode(&in, &entry->arena, &entry->inputs);
    result_decode(&in, outputs, &result);
    enum reason reason =
        cursor_is_done(&in) ? seal_inputs(cache, record, entry) : REASON_CANNOT_OBSERVE;
    struct tally tally = {.miss_count = 1, .hash_all_ns = clock_lap_ns(&mark)};

    int r = reason ? 0 : store_result(cache, record, &result, entry);
    if (r == -ESTALE)
        reason = REASON_OUTPUT_CHANGED;
    if (reason) {
        cache_count_uncached(cache, reason);
        return 0;
    }
    if (r < 0 || (r = store_entry(cache, &record->query, &entry)) < 0) {
        cache_count_uncached(cache, REASON_STORE_FAILED);
        return error_wrap(err, r, "cannot write to KILN_DIR (%s)", cache->dir);
    }
    tally.artifact_store_ns = clock_lap_ns(&mark);
    tally.compiler_exec_ns = record->compiler_exec_ns;
    tally.include_scan_ns = record->include_scan_ns;
    tally.total_miss_ns = record->elapsed_ns + tally.hash_all_ns + tally.artifact_store_ns;
    counters_add(&cache->counters, &tally);
    return 0;
}

int cache_unshare(struct cache *cache, const char *path) {
    return artifact_store_unshare(cache->dir_fd, path);
}

struct counters *cache_counters(struct cache *cache) {
    return &cache->counters;
}

void cache_count_uncached(struct cache *cache, enum reason reason) {
    struct tally tally = {0};
    tally.uncached[reason] = 1;
    counters_add(&cache->counters, &tally);
}

int cache_save_counters(struct cache *cache) {
    return counters_save(&cache->counters, cache->dir_fd);
}

static int sweep(struct cache *cache, bool remove, struct cache_usage *ret, struct error *err) {
    *ret = (struct cache_usage){0};
    int r = store_files_sweep(cache->dir_fd, COMMANDS_DIR, remove, &ret->commands);
    if (remove)
        request_cache_clear(cache->requests);
    if (r >= 0)
        r = store_files_sweep(cache->dir_fd, ARTIFACTS_DIR, remove, &ret->artifacts);
    return r < 0 ? error_wrap(err, r, "%s %s/cache", remove ? "clear" : "measure", cache->dir) : 0;
}

int cache_measure(struct cache *cache, struct cache_usage *ret, struct error *err) {
    return sweep(cache, false, ret, err);
}

int cache_clear(struct cache *cache, struct cache_usage *ret, struct error *err) {
    return sweep(cache, true, ret, err);
}
