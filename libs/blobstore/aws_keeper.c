#include "libs/blobstore/aws_keeper.h"

#include "libs/base/cleanup.h"
#include "libs/base/lock.h"
#include "libs/blobstore/aws_chain.h"

#define RENEWAL_MARGIN_NS (300 * NS_PER_SECOND)
#define FILE_REFRESH_NS (2 * NS_PER_SECOND)
/* Between searches, so that a source that fails or gives what is refused is not flooded. */
#define SEARCH_PAUSE_NS NS_PER_SECOND
#define POLL_NS (50 * NS_PER_MS)

/* Its times are of CLOCK_BOOTTIME, since credentials also expire while a machine sleeps. */
struct aws_keeper {
    struct span environment;
    atomic_bool stop;

    pthread_mutex_t mutex; /* guards all below */
    pthread_cond_t searched;
    bool has_thread; /* that is yet to be joined */
    bool is_searching;
    pthread_t thread;
    struct aws_credentials credentials;
    int64_t due_ns;
    int64_t expiry_ns;
    int64_t next_search_ns; /* at the earliest */
    int result;             /* of the latest search */
    struct error trouble;
};

static int64_t now_ns(void) {
    return clock_read_ns(CLOCK_BOOTTIME);
}

int aws_keeper_new(struct span environment, struct aws_keeper **ret) {
    struct aws_keeper *keeper = malloc(sizeof(*keeper));
    if (!keeper)
        return -ENOMEM;
    *keeper = (struct aws_keeper){environment, .mutex = PTHREAD_MUTEX_INITIALIZER,
                                  .searched = PTHREAD_COND_INITIALIZER};
    *ret = keeper;
    return 0;
}

void aws_keeper_free(struct aws_keeper *keeper) {
    if (!keeper)
        return;
    keeper->stop = true;
    if (keeper->has_thread)
        pthread_join(keeper->thread, NULL);
    aws_credentials_cleanup(&keeper->credentials);
    free(keeper);
}

/* With the mutex held. */
static void schedule_renewal(struct aws_keeper *keeper) {
    const struct aws_credentials *credentials = &keeper->credentials;
    if (!credentials->expiry) {
        keeper->expiry_ns = INT64_MAX;
        keeper->due_ns = credentials->is_from_file ? now_ns() + FILE_REFRESH_NS : INT64_MAX;
        return;
    }
    /* A date that is centuries away would not fit. */
    time_t seconds = credentials->expiry - time(NULL);
    int64_t life_ns = (seconds < 0 ? 0 : seconds < INT32_MAX ? seconds : INT32_MAX) * NS_PER_SECOND;
    keeper->expiry_ns = now_ns() + life_ns;
    keeper->due_ns =
        keeper->expiry_ns - (life_ns / 2 < RENEWAL_MARGIN_NS ? life_ns / 2 : RENEWAL_MARGIN_NS);
}

static void *search(void *argument) {
    struct aws_keeper *keeper = argument;
    AUTO(aws_credentials) struct aws_credentials found = {0};
    struct error err = {0};
    int r =
        aws_chain_search(&(struct aws_search){keeper->environment, &keeper->stop}, &found, &err);
    HOLD(&keeper->mutex);
    if (r == 0) {
        struct aws_credentials old = keeper->credentials;
        keeper->credentials = found;
        found = old;
        schedule_renewal(keeper);
    }
    keeper->result = r;
    keeper->trouble = err;
    keeper->is_searching = false;
    keeper->next_search_ns = now_ns() + SEARCH_PAUSE_NS;
    pthread_cond_broadcast(&keeper->searched);
    return NULL;
}

/* With the mutex held. */
static void start_search(struct aws_keeper *keeper) {
    if (keeper->is_searching || now_ns() < keeper->next_search_ns)
        return;
    if (keeper->has_thread)
        pthread_join(keeper->thread, NULL);
    keeper->result = -pthread_create(&keeper->thread, NULL, search, keeper);
    keeper->has_thread = keeper->is_searching = keeper->result == 0;
}

/* With the mutex held. */
static bool are_usable(const struct aws_keeper *keeper, const struct aws_credentials *refused) {
    return now_ns() < keeper->expiry_ns &&
           !(refused && aws_credentials_equal(refused, &keeper->credentials));
}

int aws_keeper_get(struct aws_keeper *keeper, const struct aws_credentials *refused,
                   aws_patience *patience, const void *context, struct aws_credentials *ret,
                   struct error *err) {
    HOLD(&keeper->mutex);
    if (now_ns() >= keeper->due_ns || !are_usable(keeper, refused))
        start_search(keeper);
    while (keeper->is_searching && !are_usable(keeper, refused)) {
        int r = patience(context, err);
        if (r < 0)
            return error_wrap(err, r, "wait for credentials");
        condition_wait_until(&keeper->searched, &keeper->mutex, clock_monotonic_ns() + POLL_NS);
    }
    const struct aws_credentials *kept = &keeper->credentials;
    if (keeper->result < 0 && !are_usable(keeper, refused))
        return error_set(err, keeper->result == -ENOKEY && !kept->key_id ? -ENOKEY : -EAGAIN, "%s",
                         error_text(&keeper->trouble, keeper->result));
    /* If new ones look expired, this machine's clock may be wrong. The server decides. */
    return aws_credentials_set(ret, kept->key_id, kept->secret, kept->session_token, err);
}
