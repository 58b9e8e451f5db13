#include "libs/rpc/gate.h"

#include <stdatomic.h>
#include <utlist.h>

#include "libs/base/lock.h"
#include "libs/base/log.h"
#include "libs/base/sha256.h"
#include "libs/rpc/authorities.h"
#include "libs/rpc/socket_owner.h"
#include "libs/rpc/users.h"

enum {
    READ_INTERVAL_MS = 500,
    SETTLE_MS = 400,
};

/* What the files held at one moment. */
struct reading {
    struct tokens tokens;
    struct authorities authorities;
    struct error tokens_trouble;
    struct error authorities_trouble;
};

struct gate {
    struct rpc_server_security security;
    atomic_uint reference_count;
    bool has_thread;
    pthread_t thread;

    pthread_mutex_t mutex; /* guards all below; only the thread replaces `current` */
    pthread_cond_t stop;
    bool is_stopping;
    struct reading current;
    bool have_authorities_changed; /* until then, the handshake's check is enough */
    struct permit *permits;
};

static void reading_cleanup(struct reading *reading) {
    tokens_cleanup(&reading->tokens);
    authorities_cleanup(&reading->authorities);
}

static void read_files(const struct rpc_server_security *files, struct reading *ret) {
    reading_cleanup(ret);
    *ret = (struct reading){0};
    if (files->tokens)
        tokens_read(&ret->tokens, files->tokens, &ret->tokens_trouble);
    if (files->client_authorities)
        authorities_read(&ret->authorities, files->client_authorities, &ret->authorities_trouble);
}

static bool tokens_differ(const struct reading *a, const struct reading *b) {
    return !span_equal(buffer_span(&a->tokens.entries), buffer_span(&b->tokens.entries)) ||
           strcmp(a->tokens_trouble.message, b->tokens_trouble.message) != 0;
}

static bool authorities_differ(const struct reading *a, const struct reading *b) {
    return !digest_equal(&a->authorities.text_digest, &b->authorities.text_digest);
}

static int refuse_user(uid_t user, struct error *err) {
    struct user_name name = user_name_of(user);
    return error_set(err, -EACCES,
                     "this port belongs to the user %s, and does not admit %s; its owner can add "
                     "%s to --allow-users (KILN_ALLOW_USERS) or to a group named there, or use "
                     "--auth-tokens",
                     user_name_of(geteuid()).text, name.text, name.text);
}

static bool is_guest(const struct caller *caller) {
    return caller->has_user && caller->user != geteuid();
}

/* With the mutex held. */
static int judge(struct gate *gate, const struct permit *permit, struct error *err) {
    const struct caller *caller = &permit->caller;
    if (is_guest(caller) && !user_list_contains(gate->security.users, caller->user))
        return refuse_user(caller->user, err);
    const char *certificates = (const char *)caller->certificates.data ?: "";
    if (gate->have_authorities_changed &&
        !authorities_trust(&gate->current.authorities, certificates))
        return error_set(err, -EACCES, "the server no longer trusts this client's certificate");
    if (!gate->security.tokens)
        return SCOPE_WRITE;
    if (!caller->has_token)
        return error_set(err, -ENOKEY,
                         "the server wants a token, as the header \"authorization: Bearer TOKEN\"");
    enum scope scope = tokens_scope_of(&gate->current.tokens, &caller->token);
    if (scope == SCOPE_NONE)
        return error_set(err, -ENOKEY, "the server does not know this token");
    if (scope < permit->needed)
        return error_set(err, -EACCES, "the token is read-only");
    return (int)scope;
}

/* With the mutex held. No file tells of a change to a group, so guests are judged each time. */
static void review_permits(struct gate *gate, bool have_files_changed) {
    for (struct permit *permit = gate->permits; permit; permit = permit->next) {
        if (permit->is_withdrawn || (!have_files_changed && !is_guest(&permit->caller)))
            continue;
        struct error err;
        int r = judge(gate, permit, &err);
        permit->is_withdrawn = r < 0;
        if (permit->is_withdrawn)
            permit->withdraw(permit->context, r, &err);
    }
}

static void log_change(const char *what, const struct error *trouble) {
    if (*trouble->message)
        log_warning("%s; only the %s that could be read are accepted now", trouble->message, what);
    else
        log_info("loaded new %s", what);
}

/* Leaves the old reading in `fresh`. */
static void adopt(struct gate *gate, struct reading *fresh) {
    HOLD(&gate->mutex);
    if (tokens_differ(fresh, &gate->current))
        log_change("tokens", &fresh->tokens_trouble);
    if (authorities_differ(fresh, &gate->current)) {
        log_change("client authorities", &fresh->authorities_trouble);
        gate->have_authorities_changed = true;
    }
    *fresh = MOVE_LEAVING(gate->current, *fresh);
}

/* Returns false when the gate is being freed. */
static bool pause_for(struct gate *gate, int ms) {
    int64_t deadline_ns = clock_monotonic_ns() + ms * NS_PER_MS;
    HOLD(&gate->mutex);
    while (!gate->is_stopping && condition_wait_until(&gate->stop, &gate->mutex, deadline_ns))
        continue;
    return !gate->is_stopping;
}

static void *watch(void *context) {
    struct gate *gate = context;
    while (pause_for(gate, READ_INTERVAL_MS)) {
        AUTO(reading) struct reading fresh = {0};
        read_files(&gate->security, &fresh);
        bool has_changed =
            tokens_differ(&fresh, &gate->current) || authorities_differ(&fresh, &gate->current);
        if (has_changed && pause_for(gate, SETTLE_MS)) {
            read_files(&gate->security, &fresh);
            adopt(gate, &fresh);
        }
        HOLD(&gate->mutex);
        review_permits(gate, has_changed);
    }
    return NULL;
}

int gate_new(const struct rpc_server_security *security, struct gate **ret, struct error *err) {
    AUTO(gate) struct gate *gate = malloc(sizeof(*gate));
    if (!gate)
        return -ENOMEM;
    *gate = (struct gate){*security, 1, .mutex = PTHREAD_MUTEX_INITIALIZER,
                          .stop = PTHREAD_COND_INITIALIZER};
    const struct reading *first = &gate->current;
    read_files(security, &gate->current);
    if (*first->tokens_trouble.message)
        return error_set(err, -EINVAL, "%s", first->tokens_trouble.message);
    if (*first->authorities_trouble.message)
        return error_set(err, -EINVAL, "%s", first->authorities_trouble.message);
    if (security->tokens || security->client_authorities ||
        (security->users && gate_checks_users(gate))) {
        int r = -pthread_create(&gate->thread, NULL, watch, gate);
        if (r < 0)
            return error_wrap(err, r, "start the thread that checks access");
        gate->has_thread = true;
    }
    *ret = MOVE(gate);
    return 0;
}

struct gate *gate_retain(struct gate *gate) {
    gate->reference_count++;
    return gate;
}

void gate_free(struct gate *gate) {
    if (!gate || --gate->reference_count > 0)
        return;
    pthread_mutex_lock(&gate->mutex);
    gate->is_stopping = true;
    pthread_cond_signal(&gate->stop);
    pthread_mutex_unlock(&gate->mutex);
    if (gate->has_thread)
        pthread_join(gate->thread, NULL);
    reading_cleanup(&gate->current);
    free(gate);
}

bool gate_checks_users(const struct gate *gate) {
    const struct rpc_server_security *security = &gate->security;
    return !security->tokens && !security->client_authorities &&
           strcmp(security->users ?: "", RPC_ALL_USERS) != 0;
}

void caller_set_token(struct caller *caller, struct span token) {
    caller->has_token = true;
    caller->token = sha256_of(token);
}

int caller_identify_user(struct caller *caller, const struct endpoint *client,
                         const struct endpoint *servers, size_t server_count, struct error *err) {
    int r = -ENOENT;
    for (size_t i = 0; i < server_count; i++) {
        uid_t user = 0;
        int found = socket_owner_find(client, &servers[i], &user);
        if (found == -ENOENT)
            continue;
        /* One port of the client's address may lead to two of the server's, for two users. */
        r = found == 0 && r == 0 && user != caller->user ? -ENOTUNIQ : found;
        if (r < 0)
            break;
        caller->user = user;
    }
    caller->has_user = r == 0;
    if (caller->has_user)
        return 0;
    return error_set(err, -EACCES,
                     "this port admits only certain users, and the kernel does not say whose this "
                     "connection is (%s); its owner can use --auth-tokens",
                     r == -ENOENT      ? "sock_diag finds no open socket"
                     : r == -EOVERFLOW ? "it comes from another user namespace"
                                       : strerror(-r));
}

int permit_issue(struct permit *permit, struct gate *gate, struct error *err) {
    HOLD(&gate->mutex);
    int scope = judge(gate, permit, err);
    if (scope < 0 || !permit->withdraw)
        return scope;
    permit->gate = gate;
    DL_APPEND(gate->permits, permit);
    return scope;
}

void permit_cleanup(struct permit *permit) {
    struct gate *gate = MOVE(permit->gate);
    if (gate) {
        HOLD(&gate->mutex);
        DL_DELETE(gate->permits, permit);
    }
    buffer_cleanup(&permit->caller.certificates);
}
