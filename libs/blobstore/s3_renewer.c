#include "libs/blobstore/s3_renewer.h"

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

#include "libs/base/lock.h"

enum {
    THREAD_COUNT = 4,
    MAX_WAITING = 50000,
};

/* It stays in the table until it is done, so that it is not added twice. */
struct renewal {
    UT_hash_handle hh;
    bool is_taken;
    char key[];
};

struct s3_renewer {
    struct s3_client *client;
    struct blob_counters *counters;
    atomic_bool stop;
    pthread_mutex_t mutex;
    pthread_cond_t added;
    struct renewal *renewals;
    size_t thread_count;
    pthread_t threads[THREAD_COUNT];
};

static struct renewal *await_renewal(struct s3_renewer *renewer, struct renewal *done) {
    HOLD(&renewer->mutex);
    if (done)
        HASH_DEL(renewer->renewals, done);
    free(done);
    for (; !renewer->stop; pthread_cond_wait(&renewer->added, &renewer->mutex))
        for (struct renewal *renewal = renewer->renewals; renewal; renewal = renewal->hh.next)
            if (!MOVE_LEAVING(renewal->is_taken, true))
                return renewal;
    return NULL;
}

static void *renew(void *argument) {
    struct s3_renewer *renewer = argument;
    for (struct renewal *renewal = NULL; (renewal = await_renewal(renewer, renewal));) {
        AUTO(s3_response) struct s3_response response = {0};
        struct s3_request request = {"PUT", renewal->key,
                                     .headers = {"x-amz-metadata-directive: REPLACE"},
                                     .copies_itself = true, .stop = &renewer->stop};
        counter_add(&renewer->counters->s3_refresh_count,
                    s3_client_send(renewer->client, &request, &response, NULL) == 0);
    }
    return NULL;
}

int s3_renewer_new(struct s3_client *client, struct blob_counters *counters,
                   struct s3_renewer **ret) {
    struct s3_renewer *renewer = malloc(sizeof(*renewer));
    if (!renewer)
        return -ENOMEM;
    *renewer = (struct s3_renewer){client, counters, .mutex = PTHREAD_MUTEX_INITIALIZER,
                                   .added = PTHREAD_COND_INITIALIZER};
    int r = 0;
    while (r == 0 && renewer->thread_count < THREAD_COUNT) {
        r = -pthread_create(&renewer->threads[renewer->thread_count], NULL, renew, renewer);
        renewer->thread_count += r == 0;
    }
    if (r == 0)
        *ret = MOVE(renewer);
    s3_renewer_free(renewer);
    return r;
}

void s3_renewer_free(struct s3_renewer *renewer) {
    if (!renewer)
        return;
    pthread_mutex_lock(&renewer->mutex);
    renewer->stop = true;
    pthread_cond_broadcast(&renewer->added);
    pthread_mutex_unlock(&renewer->mutex);
    while (renewer->thread_count > 0)
        pthread_join(renewer->threads[--renewer->thread_count], NULL);
    struct renewal *left = renewer->renewals;
    HASH_CLEAR(hh, renewer->renewals);
    for (struct renewal *next; left; left = next) {
        next = left->hh.next;
        free(left);
    }
    free(renewer);
}

void s3_renewer_add(struct s3_renewer *renewer, const char *key) {
    size_t length = strlen(key);
    HOLD(&renewer->mutex);
    struct renewal *renewal;
    HASH_FIND(hh, renewer->renewals, key, length, renewal);
    if (renewal || HASH_COUNT(renewer->renewals) == MAX_WAITING ||
        !(renewal = calloc(1, sizeof(*renewal) + length + 1)))
        return;
    memcpy(renewal->key, key, length + 1);
    HASH_ADD(hh, renewer->renewals, key[0], length, renewal);
    if (!renewal->hh.tbl)
        free(renewal);
    pthread_cond_signal(&renewer->added);
}
