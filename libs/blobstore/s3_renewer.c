#include "libs/blobstore/s3_renewer.h"

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

#include "libs/base/lock.h"

/* A client that may only read would else follow each hit with a request that is refused. */
#define REFUSAL_PAUSE_NS (600 * NS_PER_SECOND)

enum {
    MAX_THREADS = 16,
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
    pthread_cond_t ended;
    struct renewal *renewals;
    bool is_failing;
    int64_t paused_until_ns;
    size_t thread_count;
    pthread_t threads[MAX_THREADS];
};

static struct renewal *await_renewal(struct s3_renewer *renewer, struct renewal *done) {
    HOLD(&renewer->mutex);
    if (done)
        HASH_DEL(renewer->renewals, done);
    free(done);
    pthread_cond_broadcast(&renewer->ended);
    for (; !renewer->stop; pthread_cond_wait(&renewer->added, &renewer->mutex))
        for (struct renewal *renewal = renewer->renewals; renewal; renewal = renewal->hh.next)
            if (!MOVE_LEAVING(renewal->is_taken, true))
                return renewal;
    return NULL;
}

static bool is_paused(struct s3_renewer *renewer) {
    HOLD(&renewer->mutex);
    return clock_monotonic_ns() < renewer->paused_until_ns;
}

static void note_result(struct s3_renewer *renewer, int result) {
    counter_add(&renewer->counters->s3_refresh_count, result == 0);
    HOLD(&renewer->mutex);
    renewer->is_failing = result < 0 && result != -ENOENT;
    if (result == -EACCES)
        renewer->paused_until_ns = clock_monotonic_ns() + REFUSAL_PAUSE_NS;
}

static void *renew(void *argument) {
    struct s3_renewer *renewer = argument;
    for (struct renewal *renewal = NULL; (renewal = await_renewal(renewer, renewal));) {
        AUTO(s3_response) struct s3_response response = {0};
        struct s3_request request = {"PUT", renewal->key,
                                     .headers = {"x-amz-metadata-directive: REPLACE"},
                                     .copies_itself = true, .stop = &renewer->stop};
        if (!is_paused(renewer))
            note_result(renewer, s3_client_send(renewer->client, &request, &response, NULL));
    }
    return NULL;
}

int s3_renewer_new(struct s3_client *client, struct blob_counters *counters,
                   struct s3_renewer **ret) {
    struct s3_renewer *renewer = malloc(sizeof(*renewer));
    if (!renewer)
        return -ENOMEM;
    *renewer =
        (struct s3_renewer){client, counters, .mutex = PTHREAD_MUTEX_INITIALIZER,
                            .added = PTHREAD_COND_INITIALIZER, .ended = PTHREAD_COND_INITIALIZER};
    *ret = renewer;
    return 0;
}

void s3_renewer_await(struct s3_renewer *renewer, int64_t deadline_ns) {
    HOLD(&renewer->mutex);
    while (renewer->renewals && !renewer->is_failing &&
           condition_wait_until(&renewer->ended, &renewer->mutex, deadline_ns))
        continue;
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
    size_t count = renewer->thread_count;
    if (count < MAX_THREADS && count < HASH_COUNT(renewer->renewals))
        renewer->thread_count +=
            pthread_create(&renewer->threads[count], NULL, renew, renewer) == 0;
    pthread_cond_signal(&renewer->added);
}
