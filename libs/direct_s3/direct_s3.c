#include "libs/direct_s3/direct_s3.h"

#include "libs/base/clock.h"
#include "libs/blobstore/caller.h"
#include "libs/blobstore/checked.h"
#include "libs/blobstore/s3.h"
#include "libs/direct_s3/objects.h"
#include "libs/store_layout/store_layout.h"

/* The credentials may be replaced by some that can write. */
#define READ_ONLY_NS (60 * NS_PER_SECOND)

enum {
    MAX_REQUESTS = 64,
    /* Each blob in transit has up to 16 MiB in memory, so fewer large ones go at a time. */
    MAX_SMALL_BYTES = 1 << 20,
    MAX_LARGE_REQUESTS = 8,
    /* Those who upload have their own, longer pauses. */
    RETRY_SECS = 1,
    /* Callers size their calls by it. */
    MAX_BATCH_BYTES = 3 << 20,
};

struct direct_s3 {
    struct reapi_backend backend;
    struct blobstore *store;
    struct blob_counters counters;
    atomic_bool is_aborted;
    _Atomic int64_t read_only_until_ns;
};

static struct direct_s3 *bucket_of(const struct reapi *reapi) {
    return (struct direct_s3 *)reapi->backend;
}

/* Puts the calling thread's requests under the limits of `reapi`, until AUTO(limits) ends. */
struct limits {
    struct blob_caller caller;
    struct blob_caller *earlier;
};

static void limits_begin(struct limits *limits, const struct reapi *reapi) {
    limits->caller = (struct blob_caller){
        .deadline_ns = reapi->deadline_ns,
        .stall_timeout_ms = reapi->client.stall_timeout_ms,
        .stop = &bucket_of(reapi)->is_aborted,
    };
    limits->earlier = blob_caller_set(&limits->caller);
}

static void limits_cleanup(struct limits *limits) {
    blob_caller_set(limits->earlier);
}

/* --- Many blobs side by side. */

struct blob_list {
    struct reapi_blob **blobs;
    size_t count;
};

struct sweep {
    const struct reapi *reapi;
    object_action *action;
    struct blob_list small;
    struct blob_list large;
};

static int act_on(const struct sweep *sweep, struct reapi_blob *blob, struct error *err) {
    AUTO(limits) struct limits limits;
    limits_begin(&limits, sweep->reapi);
    return sweep->action(bucket_of(sweep->reapi)->store, blob, err);
}

static int act_on_large(void *context, size_t index, struct error *err) {
    const struct sweep *sweep = context;
    return act_on(sweep, sweep->large.blobs[index], err);
}

/* The first turn is that of all the large blobs, if there are any. */
static int take_turn(void *context, size_t index, struct error *err) {
    const struct sweep *sweep = context;
    bool has_large = sweep->large.count > 0;
    if (has_large && index == 0)
        return parallel_for(sweep->large.count, MAX_LARGE_REQUESTS, act_on_large, context, err);
    return act_on(sweep, sweep->small.blobs[index - has_large], err);
}

typedef bool blob_filter(const struct reapi_blob *blob);

/* The empty blob is always left out. */
static int act_on_each(const struct reapi *reapi, struct reapi_blob *blobs, size_t count,
                       blob_filter *is_chosen, object_action *action, struct error *err) {
    AUTO(memory) struct reapi_blob **room = calloc(2 * count + 1, sizeof(void *));
    if (!room)
        return -ENOMEM;
    struct sweep sweep = {reapi, action, {.blobs = room}, {.blobs = room + count}};
    for (struct reapi_blob *blob = blobs; blob < blobs + count; blob++) {
        struct blob_list *list = blob->id.size > MAX_SMALL_BYTES ? &sweep.large : &sweep.small;
        if (!blob_id_is_empty(&blob->id) && is_chosen(blob))
            list->blobs[list->count++] = blob;
    }
    return parallel_for(sweep.small.count + (sweep.large.count > 0), MAX_REQUESTS, take_turn,
                        &sweep, err);
}

/* --- Reading. */

static int get_result(struct reapi *reapi, const struct blob_id *action, RE(ActionResult) **ret,
                      struct error *err) {
    AUTO(limits) struct limits limits;
    limits_begin(&limits, reapi);
    return object_get_result(bucket_of(reapi)->store, action, ret, err);
}

static bool is_any(const struct reapi_blob *blob) {
    return true;
}

static int find_missing(struct reapi *reapi, struct reapi_blob *blobs, size_t count,
                        struct error *err) {
    for (size_t i = 0; i < count; i++)
        blobs[i].is_missing = false;
    return act_on_each(reapi, blobs, count, is_any, object_find, err);
}

static bool is_wanted(const struct reapi_blob *blob) {
    return blob->sink;
}

static int download_each(struct reapi *reapi, struct reapi_blob *blobs, size_t count,
                         struct error *err) {
    return act_on_each(reapi, blobs, count, is_wanted, object_download, err);
}

/* --- Writing. */

static int check_may_write(const struct direct_s3 *bucket, struct error *err) {
    if (clock_monotonic_ns() < bucket->read_only_until_ns)
        return error_set(err, -EACCES, "the bucket takes no uploads with these credentials");
    return 0;
}

static int note_write(struct direct_s3 *bucket, int result) {
    if (result == -EACCES)
        bucket->read_only_until_ns = clock_monotonic_ns() + READ_ONLY_NS;
    return result;
}

static int ask_abilities(struct reapi *reapi, struct error *err) {
    reapi->abilities = (struct reapi_abilities){
        .takes_actions = check_may_write(bucket_of(reapi), NULL) == 0,
        .max_batch_bytes = MAX_BATCH_BYTES,
    };
    return 0;
}

static int put_result(struct reapi *reapi, const struct blob_id *action,
                      const RE(ActionResult) *result, struct error *err) {
    struct direct_s3 *bucket = bucket_of(reapi);
    int r = check_may_write(bucket, err);
    if (r < 0)
        return r;
    AUTO(limits) struct limits limits;
    limits_begin(&limits, reapi);
    return note_write(bucket, object_put_result(bucket->store, action, result, err));
}

static bool is_missing(const struct reapi_blob *blob) {
    return blob->is_missing;
}

static bool has_twin_before(const struct reapi_blob *blobs, const struct reapi_blob *blob) {
    while (blobs < blob && !(blobs->is_missing && blob_id_equal(&blobs->id, &blob->id)))
        blobs++;
    return blobs < blob;
}

static int upload(struct reapi *reapi, struct reapi_blob *blobs, size_t count, struct error *err) {
    struct direct_s3 *bucket = bucket_of(reapi);
    int r = check_may_write(bucket, err);
    if (r < 0)
        return r;
    for (struct reapi_blob *blob = blobs; blob < blobs + count; blob++)
        if (blob->is_missing && (blob->id.size == 0 || has_twin_before(blobs, blob)))
            blob->is_missing = false;
    return note_write(bucket, act_on_each(reapi, blobs, count, is_missing, object_upload, err));
}

/* --- Its life. */

static int open_store(struct direct_s3 *bucket, const char *url, struct span environment,
                      struct error *err) {
    AUTO(buffer) struct buffer settings = {0};
    int r = direct_s3_read_settings(environment, &settings, err);
    if (r < 0)
        return r;
    struct s3_blobstore_options options = {
        .url = url,
        .area = STORE_VERSION_DIR,
        .refresh_seconds = STORE_REFRESH_SECS,
        .immutable_prefix = BLOBS_AREA "/",
        .counters = &bucket->counters,
        .retry_seconds = RETRY_SECS,
        .environment = buffer_span(&settings),
        .is_direct = true,
    };
    struct blobstore *plain;
    r = s3_blobstore_new(&options, &plain, err);
    if (r < 0)
        return error_wrap(err, r, "KILN_REMOTE");
    bucket->store = checked_blobstore_new(plain, &bucket->counters);
    return bucket->store ? 0 : -ENOMEM;
}

int direct_s3_new(const char *url, struct span environment, struct direct_s3 **ret,
                  struct error *err) {
    AUTO(direct_s3) struct direct_s3 *bucket = calloc(1, sizeof(*bucket));
    if (!bucket)
        return -ENOMEM;
    bucket->backend = (struct reapi_backend){
        .ask_abilities = ask_abilities,
        .get_result = get_result,
        .put_result = put_result,
        .find_missing = find_missing,
        .upload = upload,
        .download_each = download_each,
    };
    int r = open_store(bucket, url, environment, err);
    if (r < 0)
        return r;
    *ret = MOVE(bucket);
    return 0;
}

void direct_s3_free(struct direct_s3 *bucket) {
    if (bucket)
        blobstore_free(bucket->store);
    free(bucket);
}

void direct_s3_abort(struct direct_s3 *bucket) {
    bucket->is_aborted = true;
}

struct reapi direct_s3_client(struct direct_s3 *bucket) {
    return (struct reapi){.instance = "", .backend = &bucket->backend};
}
