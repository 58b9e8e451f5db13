#include "services/store/uploads.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <utlist.h>

#include "libs/base/lock.h"

#define PATIENCE_NS (300 * NS_PER_SECOND)

enum {
    MAX_PARKED = 256,
};

struct upload {
    struct uploads *uploads;
    struct upload *prev, *next;
    struct blob_key key;
    struct cas_writer writer;
    _Atomic uint64_t size;
    atomic_bool is_overtaken;
    bool has_ended;
    int64_t parked_ns; /* 0 while it is taken; under the mutex */
    char name[];
};

struct uploads {
    pthread_mutex_t mutex;
    struct upload *list; /* the latest first */
    size_t parked_count;
};

struct uploads *uploads_new(void) {
    struct uploads *uploads = calloc(1, sizeof(*uploads));
    if (uploads)
        pthread_mutex_init(&uploads->mutex, NULL);
    return uploads;
}

void uploads_free(struct uploads *uploads) {
    if (uploads)
        uploads_sweep(uploads, true);
    free(uploads);
}

/* Outside the mutex: a rollback may be a request to S3. */
static void destroy(struct upload *upload) {
    cas_writer_cleanup(&upload->writer);
    free(upload);
}

/* Takes out one that was parked by then, or that is one too many. */
static struct upload *take_stale(struct uploads *uploads, int64_t cutoff_ns) {
    HOLD(&uploads->mutex);
    struct upload *oldest = NULL;
    for (struct upload *upload = uploads->list; upload; upload = upload->next)
        if (upload->parked_ns && (!oldest || upload->parked_ns < oldest->parked_ns))
            oldest = upload;
    if (!oldest || (oldest->parked_ns > cutoff_ns && uploads->parked_count <= MAX_PARKED))
        return NULL;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in that list */
    DL_DELETE(uploads->list, oldest);
    uploads->parked_count--;
    return oldest;
}

void uploads_sweep(struct uploads *uploads, bool takes_all) {
    int64_t cutoff_ns = takes_all ? INT64_MAX : clock_monotonic_ns() - PATIENCE_NS;
    for (struct upload *stale; (stale = take_stale(uploads, cutoff_ns));)
        destroy(stale);
}

static struct upload *find(const struct uploads *uploads, const char *name) {
    struct upload *upload = uploads->list;
    while (upload && strcmp(upload->name, name) != 0)
        upload = upload->next;
    return upload;
}

uint64_t uploads_progress(struct uploads *uploads, const char *name) {
    HOLD(&uploads->mutex);
    const struct upload *upload = find(uploads, name);
    return upload ? upload->size : 0;
}

static int resume(struct uploads *uploads, const char *name, uint64_t offset, struct upload **ret,
                  struct error *err) {
    HOLD(&uploads->mutex);
    struct upload *upload = find(uploads, name);
    if (upload && !upload->parked_ns)
        return error_set(err, -EBUSY, "another stream is still writing this upload");
    if (!upload || upload->size != offset)
        return error_set(err, -EINVAL,
                         "the write offset is %" PRIu64 ", but the upload is at %" PRIu64, offset,
                         upload ? upload->size : 0);
    upload->parked_ns = 0;
    uploads->parked_count--;
    *ret = upload;
    return 0;
}

int upload_take(struct uploads *uploads, const struct instance *instance, const char *name,
                const struct blob_id *id, uint64_t offset, struct upload **ret, struct error *err) {
    if (offset > 0)
        return resume(uploads, name, offset, ret, err);
    struct upload *upload = calloc(1, sizeof(*upload) + strlen(name) + 1);
    if (!upload)
        return -ENOMEM;
    upload->uploads = uploads;
    upload->key = instance_key(instance, "", id);
    memcpy(upload->name, name, strlen(name) + 1);
    int r = cas_writer_begin(&upload->writer, instance, id, err);
    if (r < 0) {
        destroy(upload);
        return r;
    }
    HOLD(&uploads->mutex);
    DL_PREPEND(uploads->list, upload);
    *ret = upload;
    return 0;
}

void upload_free(struct upload *upload) {
    if (!upload)
        return;
    struct uploads *uploads = upload->uploads;
    bool has_ended = upload->has_ended;
    cas_writer_pause(&upload->writer);
    pthread_mutex_lock(&uploads->mutex);
    if (has_ended) {
        DL_DELETE(uploads->list, upload);
    } else {
        upload->parked_ns = clock_monotonic_ns();
        uploads->parked_count++;
    }
    pthread_mutex_unlock(&uploads->mutex);
    if (has_ended)
        destroy(upload);
    else
        uploads_sweep(uploads, false);
}

int upload_add(struct upload *upload, struct span bytes, bool is_compressed, struct error *err) {
    int r =
        upload->is_overtaken ? -EEXIST : cas_writer_add(&upload->writer, bytes, is_compressed, err);
    upload->size = upload->writer.intake.size;
    upload->has_ended = r < 0;
    /* They hold room that the next try can use. */
    if (r == -ENOSPC)
        uploads_sweep(upload->uploads, true);
    return r;
}

int upload_commit(struct upload *upload, struct error *err) {
    upload->has_ended = true;
    int r = cas_writer_commit(&upload->writer, err);
    HOLD(&upload->uploads->mutex);
    for (struct upload *other = upload->uploads->list; other && r == 0; other = other->next)
        if (strcmp(other->key.text, upload->key.text) == 0)
            other->is_overtaken = true;
    return r;
}

uint64_t upload_size(const struct upload *upload) {
    return upload->size;
}
