#include "services/cache/daemon/remote/remote.h"

#include <stdio.h>

#include "libs/base/chore.h"
#include "libs/base/lock.h"
#include "libs/base/log.h"
#include "libs/base/sha256.h"
#include "libs/base/text.h"
#include "libs/rpc/url.h"
#include "services/cache/daemon/validate/environment.h"

#define FIRST_PAUSE_NS (NS_PER_SECOND / 2)
#define MAX_PAUSE_NS (30 * NS_PER_SECOND)
/* A store may answer probes and fail look-ups, so the pause goes on growing unless it holds out. */
#define PAUSE_RESET_NS (120 * NS_PER_SECOND)
#define TOO_SLOW "it took too long to answer"
/* A token may have been replaced by one that can write. */
#define ABILITIES_NS (60 * NS_PER_SECOND)

enum {
    DEFAULT_TIMEOUT_MS = 2000,
    /* A launcher gives the daemon 30 s in all. */
    MAX_TIMEOUT_MS = 10000,
};

struct remote {
    struct rpc_url url;
    int64_t timeout_ns;
    bool compresses;
    struct rpc_client *client;
    struct chore *prober;

    pthread_mutex_t mutex; /* guards all below */
    struct remote_status status;
    bool has_notice;
    bool was_slow;
    int64_t pause_ns;
    int64_t next_probe_ns;
    struct reapi_abilities abilities;
    int64_t abilities_expiry_ns;
};

static const char *read_variable(const void *environment, const char *name) {
    const char *value = environment_value(*(const struct span *)environment, name);
    return value && *value ? value : NULL;
}

int remote_settings_read(struct span environment, struct remote_settings *ret, struct error *err) {
    static const char *const names[] = {"KILN_REMOTE", "KILN_REMOTE_TIMEOUT_MS",
                                        "KILN_REMOTE_COMPRESSION", RPC_CLIENT_VARIABLES};
    static const char *const files[] = {"KILN_TLS_CA", "KILN_CLIENT_CERT", "KILN_CLIENT_KEY",
                                        "KILN_TOKEN_FILE"};
    *ret = (struct remote_settings){.url = read_variable(&environment, "KILN_REMOTE"),
                                    .environment = environment};
    if (!ret->url)
        return 0;
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        if (*(read_variable(&environment, files[i]) ?: "/") != '/')
            return error_set(err, -EINVAL, "%s must be an absolute path", files[i]);
    const char *timeout = read_variable(&environment, "KILN_REMOTE_TIMEOUT_MS");
    unsigned long timeout_ms = timeout ? strtoul(timeout, NULL, 10) : DEFAULT_TIMEOUT_MS;
    if (timeout &&
        (timeout[strspn(timeout, "0123456789")] || timeout_ms == 0 || timeout_ms > MAX_TIMEOUT_MS))
        return error_set(err, -EINVAL, "KILN_REMOTE_TIMEOUT_MS must be a number from 1 to %d",
                         MAX_TIMEOUT_MS);
    ret->timeout_ns = (int64_t)timeout_ms * NS_PER_MS;
    ret->is_read_only = text_is_on(read_variable(&environment, "KILN_REMOTE_READ_ONLY"));
    struct sha256 hash;
    sha256_start(&hash);
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        const char *value = read_variable(&environment, names[i]) ?: "";
        sha256_add(&hash, (struct span){value, strlen(value) + 1});
    }
    ret->identity = sha256_finish(&hash);
    return 0;
}

static struct reapi prepare(const struct remote *remote) {
    return (struct reapi){*remote->client, remote->url.path,
                          .deadline_ns = clock_monotonic_ns() + remote->timeout_ns};
}

static int ask_abilities(struct remote *remote, struct reapi *reapi, struct error *err) {
    int r = reapi_ask_abilities(reapi, err);
    if (r < 0)
        return r == -ENOENT ? -ENOSYS : r;
    reapi->abilities.has_zstd &= remote->compresses;
    reapi->abilities.takes_zstd_in_batches &= remote->compresses;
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

static void probe_if_due(void *context, const atomic_bool *stop) {
    struct remote *remote = context;
    pthread_mutex_lock(&remote->mutex);
    bool is_due = remote->status.is_away && clock_monotonic_ns() >= remote->next_probe_ns;
    pthread_mutex_unlock(&remote->mutex);
    struct error err = {0};
    int r = is_due ? remote_probe(remote, &err) : 0;
    HOLD(&remote->mutex);
    if (r < 0)
        schedule_probe(remote, r, &err);
}

int remote_new(const struct remote_settings *settings, struct remote **ret, struct error *err) {
    AUTO(remote) struct remote *remote = calloc(1, sizeof(*remote));
    if (!remote)
        return -ENOMEM;
    pthread_mutex_init(&remote->mutex, NULL);
    remote->timeout_ns = settings->timeout_ns;
    snprintf(remote->status.url, sizeof(remote->status.url), "%s", settings->url);
    int r = rpc_url_parse(settings->url, &remote->url, err);
    if (r < 0)
        return error_wrap(err, r, "KILN_REMOTE");
    const char *compression = read_variable(&settings->environment, "KILN_REMOTE_COMPRESSION");
    remote->compresses = compression ? text_is_on(compression) : !remote->url.is_loopback;
    r = rpc_client_new_remote(&remote->url, read_variable, &settings->environment,
                              (struct rpc_client_options){0}, &remote->client, err);
    if (r < 0)
        return r;
    r = chore_new(
        &(struct chore_options){probe_if_due, remote, FIRST_PAUSE_NS, FIRST_PAUSE_NS, false},
        &remote->prober);
    if (r < 0)
        return r;
    *ret = MOVE(remote);
    return 0;
}

void remote_abort(struct remote *remote) {
    if (remote->client)
        rpc_client_abort(remote->client);
}

void remote_free(struct remote *remote) {
    if (!remote)
        return;
    remote_abort(remote);
    chore_free(remote->prober);
    rpc_client_free(remote->client);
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

/* With the mutex held. */
static void mark_away(struct remote *remote, int result, const struct error *err) {
    if (remote->status.is_away)
        return;
    if (clock_monotonic_ns() - remote->next_probe_ns > PAUSE_RESET_NS)
        remote->pause_ns = 0;
    schedule_probe(remote, result, err);
    remote->status.is_away = remote->has_notice = true;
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
