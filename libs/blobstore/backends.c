#include "libs/blobstore/backends.h"

#include <limits.h>

#include "libs/base/log.h"
#include "libs/base/text.h"
#include "libs/blobstore/checked.h"

static int add_checks(struct blobstore **store, struct blob_counters *counters) {
    return (*store = checked_blobstore_new(*store, counters)) ? 0 : -ENOMEM;
}

int bucket_check(const struct bucket *bucket, struct error *err) {
    if (bucket->endpoint && !bucket->url)
        return error_set(err, -EINVAL, "--s3-endpoint needs --s3 s3://BUCKET too");
    return 0;
}

int bucket_try(const struct bucket *bucket, struct blobstore *store, struct error *err) {
    AUTO(blob_reader) struct blob_reader *reader = NULL;
    struct error own = {0};
    int r = bucket->url ? store->open(store, "absent", &reader, &own) : 0;
    if (r == 0 || r == -ENOENT)
        return 0;
    if (r != -EAGAIN || bucket->is_required)
        return error_set(err, r, "%s: %s", bucket->url, error_text(&own, r));
    log_warning("%s: %s", bucket->url, error_text(&own, r));
    return 0;
}

int backend_open_bucket(const struct bucket *bucket, struct s3_blobstore_options options,
                        struct blobstore **ret, struct error *err) {
    options.url = bucket->url;
    options.endpoint = bucket->endpoint;
    options.retry_seconds = bucket->retry_secs;
    return s3_blobstore_new(&options, ret, err) ?: add_checks(ret, options.counters);
}

int backend_open_disk(struct disk_blobstore_options options, const char *name,
                      struct blobstore **ret, struct error *err) {
    char dir[PATH_MAX];
    int r = name ? path_format(dir, "%s/%s", options.dir, name) : 0;
    options.dir = name ? dir : options.dir;
    return r ?: disk_blobstore_new(&options, ret, err) ?: add_checks(ret, options.counters);
}
