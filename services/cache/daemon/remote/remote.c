#include "services/cache/daemon/remote/remote.h"

#include <stdio.h>

#include "libs/base/chore.h"
#include "libs/base/lock.h"
#include "libs/base/log.h"
#include "libs/base/vector.h"

#define FIRST_PAUSE_NS (NS_PER_SECOND / 2)
#define MAX_PAUSE_NS (30 * NS_PER_SECOND)
/* A store may answer probes and fail look-ups, so the pause goes on growing unless it holds out. */
#define PAUSE_RESET_NS (120 * NS_PER_SECOND)
#define TOO_SLOW "it took too long to answer"
/* A token may have been replaced by one that can write. */
#define ABILITIES_NS (60 * NS_PER_SECOND)

enum {
    MAX_BLOBS_TO_KEEP = 10000,
};

typedef VECTOR(struct reapi_blob) blob_list;

struct remote {
    struct remote_connection *connection;
    int64_t timeout_ns;
    struct chore *prober;
    struct wait_policy policy;
    struct shared_batch batch;
    atomic_int lookup_count;

    pthread_mutex_t mutex; /* guards all below */
    struct remote_status status;
    bool has_notice;
    bool was_slow;
    int64_t pause_ns;
    int64_t next_probe_ns;
    struct reapi_abilities abilities;
    int64_t abilities_expiry_ns;
    bool wants_abilities;
    blob_list blobs_to_keep;
};

static struct reapi prepare(const struct remote *remote) {
    struct reapi reapi = remote_connection_client(remote->connection);
    reapi.deadline_ns = clock_monotonic_ns() + remote->timeout_ns;
    return reapi;
}

static int ask_abilities(struct remote *remote, struct reapi *reapi, struct error *err) {
    int r = reapi_ask_abilities(reapi, err);
    if (r < 0)
        return r == -ENOENT ? -ENOSYS : r;
    reapi->abilities.has_zstd &= remote_connection_compresses(remote->connection);
    reapi->abilities.takes_zstd_in_batches &= remote_connection_compresses(remote->connection);
    HOLD(&remote->mutex);
    remote->abilities = reapi->abilities;
    remote->abilities_expiry_ns = clock_monotonic_ns() + ABILITIES_NS;
    return 0;
}

/* With the mutex held. */
static void schedule_probe(struct remote *remote, int result, const struct error *err) {
    error_set(&remote->status.trouble, result, "%s",
              result == -ETIMEDOUT ? TOO_SLOW : error_text(err, result));
    remote->pause_ns = 2 * remote->pause_ns ?: FIRST_PAUSE_NS;
    remote->pause_ns = remote->pause_ns < MAX_PAUSE_NS ? remote->pause_ns : MAX_PAUSE_NS;
    remote->next_probe_ns = clock_monotonic_ns() + remote->pause_ns;
}

int remote_probe(struct remote *remote, struct error *err) {
    struct reapi reapi = prepare(remote);
    int r = ask_abilities(remote, &reapi, err);
    if (r == 0)
        r = reapi_probe(&reapi, err);
    if (r == -ETIMEDOUT)
        error_set(err, r, TOO_SLOW);
    HOLD(&remote->mutex);
    if (r >= 0 && remote->status.is_away) {
        log_info("%s answers again", remote->status.url);
        remote->status.is_away = remote->has_notice = false;
    }
    return r;
}

static void probe_if_due(struct remote *remote) {
    pthread_mutex_lock(&remote->mutex);
    bool is_due = remote->status.is_away && clock_monotonic_ns() >= remote->next_probe_ns;
    pthread_mutex_unlock(&remote->mutex);
    struct error err = {0};
    int r = is_due ? remote_probe(remote, &err) : 0;
    HOLD(&remote->mutex);
    if (r < 0)
        schedule_probe(remote, r, &err);
}

static void keep_blobs_alive(struct remote *remote) {
    pthread_mutex_lock(&remote->mutex);
    AUTO(vector) blob_list blobs = MOVE_LEAVING(remote->blobs_to_keep, (blob_list){0});
    pthread_mutex_unlock(&remote->mutex);
    struct reapi reapi = prepare(remote);
    if (blobs.count > 0 && !remote_is_away(remote))
        reapi_find_missing(&reapi, blobs.items, blobs.count, &(struct error){0});
}

static void look_after(void *context, const atomic_bool *stop) {
    struct remote *remote = context;
    pthread_mutex_lock(&remote->mutex);
    bool wants_abilities = MOVE_LEAVING(remote->wants_abilities, false) &&
                           clock_monotonic_ns() >= remote->abilities_expiry_ns;
    pthread_mutex_unlock(&remote->mutex);
    struct reapi reapi = prepare(remote);
    /* A look-up that needs them asks again, and tells what is wrong. */
    if (wants_abilities)
        ask_abilities(remote, &reapi, &(struct error){0});
    probe_if_due(remote);
    keep_blobs_alive(remote);
}

int remote_new(const struct remote_settings *settings, struct remote **ret, struct error *err) {
    AUTO(remote) struct remote *remote = calloc(1, sizeof(*remote));
    if (!remote)
        return -ENOMEM;
    pthread_mutex_init(&remote->mutex, NULL);
    pthread_mutex_init(&remote->policy.mutex, NULL);
    pthread_mutex_init(&remote->batch.mutex, NULL);
    pthread_cond_init(&remote->batch.done, NULL);
    remote->timeout_ns = settings->timeout_ns;
    snprintf(remote->status.url, sizeof(remote->status.url), "%s",
             shown_url_of(settings->url).text);
    int r = remote_connection_new(settings, &remote->connection, err);
    if (r < 0)
        return r;
    r = chore_new(
        &(struct chore_options){look_after, remote, FIRST_PAUSE_NS, FIRST_PAUSE_NS, false},
        &remote->prober);
    if (r < 0)
        return r;
    *ret = MOVE(remote);
    return 0;
}

void remote_abort(struct remote *remote) {
    if (remote->connection)
        remote_connection_abort(remote->connection);
}

void remote_free(struct remote *remote) {
    if (!remote)
        return;
    remote_abort(remote);
    chore_free(remote->prober);
    remote_connection_free(remote->connection);
    vector_cleanup(&remote->blobs_to_keep);
    free(remote);
}

int remote_begin(struct remote *remote, struct reapi *ret, struct error *err) {
    *ret = prepare(remote);
    pthread_mutex_lock(&remote->mutex);
    bool is_away = remote->status.is_away;
    bool are_known = clock_monotonic_ns() < remote->abilities_expiry_ns;
    ret->abilities = remote->abilities;
    pthread_mutex_unlock(&remote->mutex);
    if (is_away)
        return -EHOSTDOWN;
    return are_known ? 0 : ask_abilities(remote, ret, err);
}

int remote_begin_at_once(struct remote *remote, struct reapi *ret) {
    *ret = prepare(remote);
    HOLD(&remote->mutex);
    ret->abilities = remote->abilities;
    if (remote->status.is_away)
        return -EHOSTDOWN;
    if (clock_monotonic_ns() >= remote->abilities_expiry_ns) {
        remote->wants_abilities = true;
        chore_hasten(remote->prober);
    }
    return 0;
}

int remote_learn_abilities(struct remote *remote, struct reapi *reapi, struct error *err) {
    pthread_mutex_lock(&remote->mutex);
    bool are_known = remote->abilities_expiry_ns != 0;
    reapi->abilities = remote->abilities;
    pthread_mutex_unlock(&remote->mutex);
    return are_known ? 0 : ask_abilities(remote, reapi, err);
}

struct wait_policy *remote_policy(struct remote *remote) {
    return &remote->policy;
}

struct shared_batch *remote_batch(struct remote *remote) {
    return &remote->batch;
}

int remote_count_lookups(struct remote *remote, int change) {
    return atomic_fetch_add(&remote->lookup_count, change) + change;
}

void remote_keep_alive(struct remote *remote, const struct blob_id *id) {
    HOLD(&remote->mutex);
    /* The first at once, since a CI machine may not be there for long. */
    if (remote->blobs_to_keep.count == 0)
        chore_hasten(remote->prober);
    if (remote->blobs_to_keep.count < MAX_BLOBS_TO_KEEP)
        vector_push(&remote->blobs_to_keep, (struct reapi_blob){.id = *id});
}

/* With the mutex held. */
static void mark_away(struct remote *remote, int result, const struct error *err) {
    if (remote->status.is_away)
        return;
    if (clock_monotonic_ns() - remote->next_probe_ns > PAUSE_RESET_NS)
        remote->pause_ns = 0;
    schedule_probe(remote, result, err);
    remote->status.is_away = remote->has_notice = true;
    remote->status.away_since_ns = clock_monotonic_ns();
    log_warning("%s is away: %s", remote->status.url, remote->status.trouble.message);
}

void remote_note_time_left(struct remote *remote, int64_t left_ns) {
    bool is_slow = left_ns < remote->timeout_ns / 2;
    HOLD(&remote->mutex);
    if (remote->was_slow && is_slow)
        mark_away(remote, -ETIMEDOUT, NULL);
    remote->was_slow = is_slow;
}

bool remote_end(struct remote *remote, int result, const struct error *err) {
    static const int faults[] = {EAGAIN, ETIMEDOUT, ENOKEY,  EACCES,
                                 ENOSYS, EIO,       ENOBUFS, ECANCELED};
    bool is_fault = false;
    for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
        is_fault |= result == -faults[i];
    HOLD(&remote->mutex);
    if (is_fault)
        mark_away(remote, result, err);
    return is_fault || result == -EHOSTDOWN;
}

bool remote_is_away(struct remote *remote) {
    HOLD(&remote->mutex);
    return remote->status.is_away;
}

void remote_read_status(struct remote *remote, struct remote_status *ret) {
    HOLD(&remote->mutex);
    *ret = remote->status;
}

bool remote_take_notice(struct remote *remote, struct error *ret) {
    HOLD(&remote->mutex);
    if (remote->has_notice)
        error_set(ret, 0, "%s: %s", remote->status.url, remote->status.trouble.message);
    return MOVE_LEAVING(remote->has_notice, false);
}
