#include "services/cache/daemon/remote/shared_batch.h"

#include "libs/base/lock.h"
#include "libs/base/vector.h"

enum {
    /* More would hold up the others. */
    MAX_MEMBER_BYTES = 256 << 10,
};

struct batch_member {
    struct batch_member *next;
    struct reapi_blob *blobs;
    size_t count;
    int64_t deadline_ns;
    struct error *err;
    int result;
    bool is_done;
};

static bool is_small(const struct reapi_blob *blobs, size_t count) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < count && bytes <= MAX_MEMBER_BYTES; i++)
        bytes += blobs[i].sink ? blobs[i].id.size : 0;
    return bytes <= MAX_MEMBER_BYTES;
}

static int download_for(const struct batch_member *members, struct reapi reapi, struct error *err) {
    AUTO(vector) VECTOR(struct reapi_blob) blobs = {0};
    for (const struct batch_member *member = members; member; member = member->next) {
        if (member->deadline_ns < reapi.deadline_ns)
            reapi.deadline_ns = member->deadline_ns;
        for (size_t i = 0; i < member->count; i++)
            if (vector_push(&blobs, member->blobs[i]) < 0)
                return -ENOMEM;
    }
    int r = reapi_download_each(&reapi, blobs.items, blobs.count, err);
    size_t index = 0;
    for (const struct batch_member *member = members; member; member = member->next)
        for (size_t i = 0; i < member->count && index < blobs.count; i++)
            member->blobs[i].result = blobs.items[index++].result;
    return r;
}

static void lead(struct shared_batch *batch, int64_t pause_ns, const struct reapi *reapi) {
    clock_sleep_ns(pause_ns);
    pthread_mutex_lock(&batch->mutex);
    struct batch_member *members = MOVE(batch->members);
    pthread_mutex_unlock(&batch->mutex);
    struct error err = {0};
    int r = download_for(members, *reapi, &err);
    HOLD(&batch->mutex);
    for (struct batch_member *member = members; member; member = member->next) {
        member->result = r < 0 ? error_set(member->err, r, "%s", error_text(&err, r)) : 0;
        member->is_done = true;
    }
    pthread_cond_broadcast(&batch->done);
}

int shared_batch_download(struct shared_batch *batch, int64_t pause_ns, struct reapi *reapi,
                          struct reapi_blob *blobs, size_t count, struct error *err) {
    struct batch_member own = {NULL, blobs, count, reapi->deadline_ns, .err = err};
    pthread_mutex_lock(&batch->mutex);
    bool joins = (batch->members || pause_ns > 0) && is_small(blobs, count);
    if (joins)
        own.next = MOVE_LEAVING(batch->members, &own);
    pthread_mutex_unlock(&batch->mutex);
    if (!joins)
        return reapi_download_each(reapi, blobs, count, err);
    if (!own.next)
        lead(batch, pause_ns, reapi);
    HOLD(&batch->mutex);
    while (!own.is_done)
        pthread_cond_wait(&batch->done, &batch->mutex);
    return own.result;
}
