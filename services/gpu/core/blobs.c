#include "services/gpu/core/blobs.h"

#include <inttypes.h>
#include <uthash.h>

#include "libs/base/lock.h"
#include "libs/base/sha256.h"
#include "libs/base/text.h"
#include "services/gpu/core/streams.h"

enum {
    /* Each has a block to itself, so that evicting it frees its bytes. Drivers may allow only
     * 4,096. */
    MAX_BLOBS = 2048,
};

struct blob {
    struct blob_info info;
    struct kiln_gpu_buffer *buffer;
    bool is_loading;
    UT_hash_handle hh;
};

void blob_use_cleanup(struct blob_use *use) {
    kiln_gpu_buffer_release(MOVE(use->buffer));
}

/* The table's own reference is the one. More are taken only under the lock, or from another. */
static bool is_in_use(const struct blob *blob) {
    return blob->is_loading || (blob->buffer && gpu_buffer_info(blob->buffer).reference_count > 1);
}

static bool is_evictable(const struct blob *blob) {
    return !blob->info.is_pinned && !is_in_use(blob);
}

static struct blob *find(struct blobs *blobs, const struct digest *digest) {
    struct blob *blob;
    HASH_FIND(hh, blobs->table, digest, sizeof(*digest), blob);
    return blob;
}

static void drop(struct blobs *blobs, struct blob *blob) {
    HASH_DEL(blobs->table, blob);
    kiln_gpu_buffer_release(blob->buffer);
    free(blob);
}

static bool evict_oldest(struct blobs *blobs) {
    struct blob *blob = blobs->table;
    while (blob && !is_evictable(blob))
        blob = blob->hh.next;
    if (!blob)
        return false;
    drop(blobs, blob);
    blobs->totals.eviction_count++;
    return true;
}

static struct blob_totals add_up(const struct blobs *blobs) {
    struct blob_totals totals = blobs->totals;
    for (const struct blob *blob = blobs->table; blob; blob = blob->hh.next) {
        if (blob->is_loading)
            continue;
        totals.count++;
        totals.bytes += blob->info.size;
        totals.pinned_count += blob->info.is_pinned;
        totals.pinned_bytes += blob->info.is_pinned ? blob->info.size : 0;
        if (blob->buffer && is_evictable(blob))
            totals.evictable_bytes += gpu_buffer_info(blob->buffer).block_bytes;
    }
    return totals;
}

struct blob_totals blobs_totals(struct blobs *blobs) {
    HOLD(&blobs->lock);
    return add_up(blobs);
}

bool blobs_make_room(struct blobs *blobs, struct kiln_gpu *gpu, int result, uint64_t bytes) {
    if (result != -ENOBUFS && result != -ENOMEM)
        return false;
    HOLD(&blobs->lock);
    struct kiln_gpu_usage usage = kiln_gpu_quota_usage(gpu, NULL);
    return usage.max_bytes - usage.used_bytes + add_up(blobs).evictable_bytes >= bytes &&
           evict_oldest(blobs);
}

int blobs_allocate(struct blobs *blobs, struct kiln_gpu *gpu, uint64_t size,
                   const struct kiln_gpu_buffer_options *options, struct kiln_gpu_buffer **ret,
                   struct error *err) {
    int r;
    do
        r = kiln_gpu_buffer_new(gpu, size, options, ret);
    while (blobs_make_room(blobs, gpu, r, size));
    return gpu_result(r, err);
}

static int check_pin(struct blobs *blobs, struct kiln_gpu *gpu, uint64_t size, struct error *err) {
    uint64_t limit = blobs->max_pinned_bytes ?: kiln_gpu_quota_usage(gpu, NULL).max_bytes / 2;
    uint64_t pinned = add_up(blobs).pinned_bytes;
    if (size <= limit - pinned)
        return 0;
    return error_set(err, -EDQUOT, "cannot pin %s: %s is pinned, and --gpu-pin-limit is %s",
                     quantity_of_bytes(size).text, quantity_of_bytes(pinned).text,
                     quantity_of_bytes(limit).text);
}

/* With the lock. */
static int take(struct blobs *blobs, struct kiln_gpu *gpu, struct blob *blob, bool pins,
                struct blob_use *use, struct error *err) {
    int r = pins && !blob->info.is_pinned ? check_pin(blobs, gpu, blob->info.size, err) : 0;
    if (r < 0)
        return r;
    blob->info.is_pinned |= pins;
    blob->info.used_ns = clock_monotonic_ns();
    blob->info.hit_count += use->was_resident;
    blobs->totals.hit_count += use->was_resident;
    HASH_DEL(blobs->table, blob);
    HASH_ADD(hh, blobs->table, info.digest, sizeof(blob->info.digest), blob);
    use->info = blob->info;
    use->info.is_in_use = is_in_use(blob);
    use->buffer = blob->buffer ? kiln_gpu_buffer_retain(blob->buffer) : NULL;
    return 0;
}

static int explain_absence(const struct digest_name *key, struct error *err) {
    return error_set(err, -ENOENT, "the blob %s is not resident", digest_to_hex(&key->digest).text);
}

/* Takes it, or else gives an entry for the caller to load. */
static int look_up(struct blobs *blobs, struct kiln_gpu *gpu, const struct digest_name *key,
                   bool can_load, bool pins, struct blob_use *use, struct blob **ret_to_load,
                   struct error *err) {
    HOLD(&blobs->lock);
    struct blob *blob;
    while ((blob = find(blobs, &key->digest)) && blob->is_loading)
        pthread_cond_wait(&blobs->loaded, &blobs->lock);
    if (blob && key->has_size && key->size != blob->info.size)
        return error_set(err, -EINVAL, "the blob %s has %" PRIu64 " bytes, not %" PRIu64,
                         digest_to_hex(&key->digest).text, blob->info.size, key->size);
    use->was_resident = blob != NULL;
    if (blob)
        return take(blobs, gpu, blob, pins, use, err);
    int r = !can_load ? explain_absence(key, err)
            : pins    ? check_pin(blobs, gpu, key->size, err)
                      : 0;
    if (r < 0)
        return r;
    if (HASH_COUNT(blobs->table) >= MAX_BLOBS && !evict_oldest(blobs))
        return error_set(err, -ENOBUFS, "%d blobs are pinned or in use, which is the limit",
                         MAX_BLOBS);
    if (!(blob = malloc(sizeof(*blob))))
        return -ENOMEM;
    *blob = (struct blob){{.digest = key->digest, .size = key->size}, .is_loading = true};
    HASH_ADD(hh, blobs->table, info.digest, sizeof(blob->info.digest), blob);
    *ret_to_load = blob;
    return 0;
}

struct loading {
    struct blobs *blobs;
    struct kiln_gpu *gpu;
    struct inflow inflow;
    struct sha256 hash;
};

/* Nothing is evicted until the source has shown that it has the blob. */
static int load_piece(void *context, struct span piece) {
    struct loading *loading = context;
    struct kiln_gpu_view *view = &loading->inflow.view;
    struct kiln_gpu_buffer_options options = {loading->blobs->memory, .is_dedicated = true};
    int r = view->buffer || !view->size
                ? 0
                : blobs_allocate(loading->blobs, loading->gpu, view->size, &options, &view->buffer,
                                 loading->inflow.err);
    sha256_add(&loading->hash, piece);
    return r ?: inflow_add(&loading->inflow, piece);
}

static int load(struct blobs *blobs, struct kiln_gpu *gpu, const struct digest_name *key,
                const struct blob_source *source, struct kiln_gpu_buffer **ret, struct error *err) {
    struct loading loading = {blobs, gpu, .inflow = {{.size = key->size}, STREAM_PATIENCE_NS, err}};
    sha256_start(&loading.hash);
    int r = source->pour(source->context, key, load_piece, &loading, err)
                ?: inflow_flush(&loading.inflow);
    inflow_cleanup(&loading.inflow);
    AUTO(kiln_gpu_buffer) struct kiln_gpu_buffer *buffer = loading.inflow.view.buffer;
    struct digest digest = sha256_finish(&loading.hash);
    if (r < 0)
        return r;
    if (loading.inflow.size != key->size || !digest_equal(&digest, &key->digest))
        return error_set(err, -EINVAL,
                         "the bytes are not the blob: they have the digest %s/%" PRIu64,
                         digest_to_hex(&digest).text, loading.inflow.size);
    if (buffer)
        kiln_gpu_buffer_seal(buffer);
    *ret = MOVE(buffer);
    return 0;
}

int blobs_use(struct blobs *blobs, struct kiln_gpu *gpu, const struct digest_name *key,
              const struct blob_source *source, bool pins, struct blob_use *ret,
              struct error *err) {
    struct blob *blob = NULL;
    int r = look_up(blobs, gpu, key, source && key->has_size, pins, ret, &blob, err);
    if (!blob || !source)
        return r;
    struct kiln_gpu_buffer *buffer = NULL;
    r = load(blobs, gpu, key, source, &buffer, err);

    HOLD(&blobs->lock);
    pthread_cond_broadcast(&blobs->loaded);
    blob->buffer = buffer;
    blob->is_loading = false;
    if ((r = r ?: check_not_lost(gpu, err)) < 0) {
        drop(blobs, blob);
        return r;
    }
    blobs->totals.load_count++;
    return take(blobs, gpu, blob, pins, ret, err);
}

int blobs_unpin(struct blobs *blobs, const struct digest_name *key, struct error *err) {
    HOLD(&blobs->lock);
    struct blob *blob = find(blobs, &key->digest);
    if (!blob || blob->is_loading)
        return explain_absence(key, err);
    blob->info.is_pinned = false;
    return 0;
}

int blobs_delete(struct blobs *blobs, const struct digest_name *key, struct error *err) {
    HOLD(&blobs->lock);
    struct blob *blob = find(blobs, &key->digest);
    if (!blob || blob->is_loading)
        return explain_absence(key, err);
    drop(blobs, blob);
    return 0;
}

void blobs_clear(struct blobs *blobs) {
    HOLD(&blobs->lock);
    struct blob *blob, *next;
    HASH_ITER (hh, blobs->table, blob, next)
        if (!blob->is_loading)
            drop(blobs, blob);
}

int blobs_list(struct blobs *blobs, blob_list *list) {
    HOLD(&blobs->lock);
    int r = 0;
    for (struct blob *blob = blobs->table; blob && r == 0; blob = blob->hh.next) {
        blob->info.is_in_use = is_in_use(blob);
        r = blob->is_loading ? 0 : vector_push(list, blob->info);
    }
    return r;
}
