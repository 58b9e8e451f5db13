/* Who may use a server's TCP ports, whether they speak gRPC or HTTP. Safe for any thread.
 *
 * A caller needs a token if the server has a file of tokens, and a certificate if it has one of
 * authorities. With neither, a loopback port admits the server's own user and those in its list.
 *
 * Admission does not last. Each call holds a permit while it is under way, and a thread of the gate
 * withdraws permits within a second:
 *
 * 1. It reads the files twice a second.
 * 2. If one has changed, it waits a moment and reads it again. So a file that an editor or
 *    Kubernetes is replacing is not taken for an empty one.
 * 3. What the second reading finds is all that counts from then on. A damaged line grants nothing,
 *    and nor does a file that is gone or cannot be read.
 * 4. It judges the permits again, as it would new callers. */
#pragma once

#include "libs/base/cleanup.h"
#include "libs/rpc/endpoint.h"
#include "libs/rpc/server.h"
#include "libs/rpc/tokens.h"

struct gate;
/* Fails unless the files are wholly fit for use. The strings must outlive it. */
int gate_new(const struct rpc_server_security *security, struct gate **ret, struct error *err);
struct gate *gate_retain(struct gate *gate);
/* Drops a reference; the last one after all permits. Accepts NULL. */
void gate_free(struct gate *gate);
DEFINE_AUTO(gate)

/* Whether callers on a loopback port have to be identified by caller_identify_user. */
bool gate_checks_users(const struct gate *gate);

/* What a caller has shown. Zero is nothing. */
struct caller {
    bool has_token;
    struct digest token;        /* its SHA-256 */
    struct buffer certificates; /* PEM and a NUL: its own, and then its chain */
    bool has_user;
    uid_t user;
};
void caller_set_token(struct caller *caller, struct span token);
/* Asks the kernel who has connected from `client` to one of `servers`. Returns -EACCES if it does
 * not say. */
int caller_identify_user(struct caller *caller, const struct endpoint *client,
                         const struct endpoint *servers, size_t server_count, struct error *err);

/* Set the first four. It must not move once it is issued. AUTO(permit) releases one. */
struct permit {
    struct caller caller;
    enum scope needed;
    /* Optional. It is called once, on the gate's thread, and may not call the gate. */
    void (*withdraw)(void *context, int result, const struct error *err);
    void *context;

    struct gate *gate;
    struct permit *prev, *next;
    bool is_withdrawn;
};

/* Returns what the caller may do, which is at least what is needed; or -ENOKEY or -EACCES. */
int permit_issue(struct permit *permit, struct gate *gate, struct error *err);
/* When this returns, `withdraw` is not running and will not be called. */
void permit_cleanup(struct permit *permit);
