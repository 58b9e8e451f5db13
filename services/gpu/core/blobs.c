#include "services/gpu/core/blobs.h"

#include <inttypes.h>
#include <sys/param.h>
#include <uthash.h>
#include <utlist.h>

#include "libs/base/lock.h"
#include "libs/base/text.h"
#include "services/gpu/core/blob_load.h"
#include "services/gpu/runtime/quota.h"

enum {
    /* Each has a block to itself, so that evicting it frees its bytes. Drivers may allow only
     * 4,096. */
    MAX_BLOBS = 2048,
};

struct blob {
    struct blob_info info;
    struct kiln_gpu_buffer *buffer;
    UT_hash_handle hh;
};

void blob_use_cleanup(struct blob_use *use) {
    kiln_gpu_buffer_release(MOVE(use->buffer));
}

/* The table's own reference is the one. More are taken only under the lock, or from another. */
static bool is_in_use(const struct blob *blob) {
    return blob->buffer && gpu_buffer_info(blob->buffer).reference_count > 1;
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

bool blobs_make_room(struct blobs *blobs, struct kiln_gpu *gpu, int result) {
    if (result != -ENOBUFS)
        return false;
    HOLD(&blobs->lock);
    struct kiln_gpu_usage usage = kiln_gpu_quota_usage(gpu, NULL);
    return usage.max_bytes - usage.used_bytes + add_up(blobs).evictable_bytes >=
               quota_refused_bytes() &&
           evict_oldest(blobs);
}

/* Other programs have the device's memory, and nothing tells how much of it. So blobs go until they
 * have made room for the whole request. */
static bool yield_to_driver(struct blobs *blobs, uint64_t *wanted_bytes) {
    HOLD(&blobs->lock);
    uint64_t before = add_up(blobs).evictable_bytes;
    if (*wanted_bytes == 0 || before < *wanted_bytes || !evict_oldest(blobs))
        return false;
    *wanted_bytes -= MIN(*wanted_bytes, before - add_up(blobs).evictable_bytes);
    return true;
}

int blobs_allocate(struct blobs *blobs, struct kiln_gpu *gpu, uint64_t size,
                   const struct kiln_gpu_buffer_options *options, struct kiln_gpu_buffer **ret,
                   struct error *err) {
    bool is_for_host =
        options->memory == KILN_GPU_MEMORY_HOST || options->sharing == KILN_GPU_SHARING_HOST_MEMORY;
    uint64_t wanted_bytes = is_for_host ? 0 : size;
    int r;
    do
        r = kiln_gpu_buffer_new(gpu, size, options, ret);
    while (r == -ENOMEM ? yield_to_driver(blobs, &wanted_bytes) : blobs_make_room(blobs, gpu, r));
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

/* With the lock. Gives the blob if it is resident, or becomes so while some load of it keeps up. */
static struct blob *await_loads(struct blobs *blobs, const struct digest *digest) {
    for (;;) {
        int64_t now_ns = clock_monotonic_ns();
        struct blob *blob = find(blobs, digest);
        const struct blob_load *load = blobs->loads;
        while (load &&
               !(digest_equal(&load->key->digest, digest) && blob_load_keeps_up(load, now_ns)))
            load = load->next;
        if (blob || !load)
            return blob;
        condition_wait_until(&blobs->loaded, &blobs->lock, now_ns + 100 * NS_PER_MS);
    }
}

/* Returns 1 if the caller is to run the load, which is then listed. */
static int look_up(struct blob_load *load, bool can_load, bool pins, struct blob_use *use) {
    struct blobs *blobs = load->blobs;
    const struct digest_name *key = load->key;
    HOLD(&blobs->lock);
    struct blob *blob = await_loads(blobs, &key->digest);
    if (blob && key->has_size && key->size != blob->info.size)
        return error_set(load->err, -EINVAL, "the blob %s has %" PRIu64 " bytes, not %" PRIu64,
                         digest_to_hex(&key->digest).text, blob->info.size, key->size);
    use->was_resident = blob != NULL;
    if (blob)
        return take(blobs, load->gpu, blob, pins, use, load->err);
    if (!can_load)
        return explain_absence(key, load->err);
    int r = pins ? check_pin(blobs, load->gpu, key->size, load->err) : 0;
    if (r < 0)
        return r;
    LL_PREPEND(blobs->loads, load);
    return 1;
}

/* With the lock. */
static int add(struct blobs *blobs, const struct digest_name *key, struct kiln_gpu_buffer **buffer,
               struct blob **ret, struct error *err) {
    if (HASH_COUNT(blobs->table) >= MAX_BLOBS && !evict_oldest(blobs))
        return error_set(err, -ENOBUFS, "%d blobs are pinned or in use, which is the limit",
                         MAX_BLOBS);
    struct blob *blob = malloc(sizeof(*blob));
    if (!blob)
        return -ENOMEM;
    *blob = (struct blob){{.digest = key->digest, .size = key->size}, .buffer = MOVE(*buffer)};
    HASH_ADD(hh, blobs->table, info.digest, sizeof(blob->info.digest), blob);
    blobs->totals.load_count++;
    *ret = blob;
    return 0;
}

int blobs_use(struct blobs *blobs, struct kiln_gpu *gpu, const struct digest_name *key,
              const struct blob_source *source, bool pins, struct blob_use *ret,
              struct error *err) {
    struct blob_load load = {blobs, gpu, key, .err = err};
    int r = look_up(&load, source && key->has_size, pins, ret);
    if (r <= 0)
        return r;
    AUTO(kiln_gpu_buffer) struct kiln_gpu_buffer *buffer = NULL;
    r = blob_load_run(&load, source, &buffer);

    HOLD(&blobs->lock);
    LL_DELETE(blobs->loads, &load);
    pthread_cond_broadcast(&blobs->loaded);
    /* Another load may have overtaken this one. */
    struct blob *blob = find(blobs, &key->digest);
    r = r ?: check_not_lost(gpu, err);
    if (r == 0 && !blob)
        r = add(blobs, key, &buffer, &blob, err);
    return blob && r == 0 ? take(blobs, gpu, blob, pins, ret, err) : r;
}

int blobs_unpin(struct blobs *blobs, const struct digest_name *key, struct error *err) {
    HOLD(&blobs->lock);
    struct blob *blob = find(blobs, &key->digest);
    if (!blob)
        return explain_absence(key, err);
    blob->info.is_pinned = false;
    return 0;
}

int blobs_delete(struct blobs *blobs, const struct digest_name *key, struct error *err) {
    HOLD(&blobs->lock);
    struct blob *blob = find(blobs, &key->digest);
    if (!blob)
        return explain_absence(key, err);
    drop(blobs, blob);
    return 0;
}

void blobs_clear(struct blobs *blobs) {
    HOLD(&blobs->lock);
    struct blob *blob, *next;
    HASH_ITER (hh, blobs->table, blob, next)
        drop(blobs, blob);
}

int blobs_list(struct blobs *blobs, blob_list *list) {
    HOLD(&blobs->lock);
    int r = 0;
    for (struct blob *blob = blobs->table; blob && r == 0; blob = blob->hh.next) {
        blob->info.is_in_use = is_in_use(blob);
        r = vector_push(list, blob->info);
    }
    return r;
}
