/* The tables and the events of a run that is open. */
#include <zstd.h>

#include "services/trace/run/format.h"
#include "services/trace/run/secrets.h"
#include "services/trace/storage/runs_parts.h"

void stored_run_free_tables(void *run) {
    run_cleanup(run);
    free(run);
}

static int explain(const struct stored_run *stored, int result, struct error *err) {
    return error_wrap(err, result, "run %s", stored->summary->id);
}

static int load_tables(const void *context, void **ret, size_t *ret_bytes, struct error *err) {
    const struct stored_run *stored = context;
    AUTO(buffer) struct buffer bytes = {0};
    AUTO(memory) struct run *run = malloc(sizeof(*run));
    int r = !run ? -ENOMEM
                 : blobstore_read(stored->runs->storage->run_data, blob_key_of(TABLES, stored->summary->id).text, buffer_sink, &bytes, err)
                       ?: format_read_tables(buffer_span(&bytes), run, ret_bytes, err);
    if (r < 0)
        return explain(stored, r, err);
    secrets_mask_tables(run);
    *ret = MOVE(run);
    return 0;
}

static int ignore(void *context, struct span piece) {
    return 0;
}

/* A bucket is slow for small reads, so the events come into the cache first if they fit. */
static int open_events(struct stored_run *stored, struct error *err) {
    struct storage *storage = stored->runs->storage;
    struct blob_key key = blob_key_of(EVENTS, stored->summary->id);
    struct blobstore *cache = storage->stores.cache;
    bool is_far =
        storage->stores.has_bucket && cache->touch(cache, key.text, &(uint64_t){0}, NULL) < 0;
    int r = is_far ? blobstore_read(storage->run_data, key.text, ignore, NULL, err) : 0;
    if (r == 0 && !stored->decompressor && !(stored->decompressor = ZSTD_createDCtx()))
        return -ENOMEM;
    return r ?: storage->run_data->open(storage->run_data, key.text, &stored->events, err);
}

static bool is_valid(const struct run *run, const struct block *block, const struct event *events) {
    uint32_t max_code = 0;
    for (size_t i = 0; i < block->count; i++)
        max_code = events[i].code > max_code ? events[i].code : max_code;
    return event_function(max_code) < run->functions.count;
}

static int load_block(void *context, const struct block *block, struct event *ret,
                      struct error *err) {
    struct stored_run *stored = context;
    uint8_t packed[ZSTD_COMPRESSBOUND(MAX_BATCH_BYTES)];
    uint8_t plain[MAX_BATCH_BYTES];
    size_t size = block->size < sizeof(packed) ? block->size : 0;
    int r = (stored->events ? 0 : open_events(stored, err))
                ?: stored->events->read(stored->events, block->offset, packed, size, err);
    if (r == 0 && (ZSTD_isError(size = ZSTD_decompressDCtx(stored->decompressor, plain,
                                                           sizeof(plain), packed, size)) ||
                   !batch_decode((struct span){plain, size}, block->count, ret) ||
                   !is_valid(stored->run, block, ret)))
        r = error_set(err, -EBADMSG, "its events are damaged");
    return r < 0 ? explain(stored, r, err) : 0;
}

int stored_run_load(struct stored_run *stored, struct error *err) {
    int r = memo_get(stored->runs->tables, stored->summary->id, load_tables, stored,
                     &stored->run_item, err);
    if (r < 0)
        return r;
    const struct run *run = stored->run = memo_item_value(stored->run_item);
    if (run->profiles.count != stored->summary->n_sampled_events + 1)
        return explain(stored, error_set(err, -EBADMSG, "its tables do not fit its summary"), err);
    stored->tracks = (struct tracks){run->threads.items, run->threads.count, run->blocks.items,
                                     load_block, stored};
    return 0;
}

void stored_run_cleanup(struct stored_run *stored) {
    ZSTD_freeDCtx(stored->decompressor);
    blob_reader_free(stored->events);
    memo_item_free(stored->run_item);
    memo_item_free(stored->summary_item);
}
