/* What each client owns. An id means something only together with its session's secret. Safe for
 * any thread. */
#pragma once

#include "services/gpu/core/admission.h"

enum object_kind {
    OBJECT_BUFFER,
    OBJECT_SHADER,
    OBJECT_GRAPH,
    OBJECT_COMPLETION,
    OBJECT_KIND_COUNT,
};

/* Set the lock. */
struct sessions {
    pthread_mutex_t lock;
    struct session *list;
    uint32_t count;
    uint64_t last_id;
};

struct session {
    struct session *prev, *next;
    struct sessions *sessions;
    uint32_t reference_count;
    struct secret name;
    struct kiln_gpu_quota *quota;
    pthread_mutex_t lock;
    bool is_closed;
    uint64_t loss_count;
    struct object *tables[OBJECT_KIND_COUNT];
    size_t weights[OBJECT_KIND_COUNT];
    /* Its replays that may not have ended, in order, whether or not it still knows them. */
    VECTOR(struct kiln_gpu_completion *) pending;
};

/* Takes the quota, also on failure. */
int sessions_open(struct sessions *sessions, struct kiln_gpu_quota *quota, struct session **ret,
                  struct error *err);
/* For the reference of sessions_open. Cancels what has not started, and lets go of everything. */
void session_close(struct session *session);

int sessions_find(struct sessions *sessions, const char *name, struct session **ret,
                  struct error *err);
/* Of the reference. Accepts NULL. */
void session_free(struct session *session);
DEFINE_AUTO(session)

uint32_t sessions_count(struct sessions *sessions);
/* After a loss of the device. The completions stay, to tell of it. */
void sessions_sweep(struct sessions *sessions);

/* Takes the reference to `value`, also on failure. `weight` counts against the kind's limit: 1, or
 * a graph's nodes. */
int session_add(struct session *session, const struct kiln_gpu *gpu, enum object_kind kind,
                void *value, size_t weight, uint64_t *ret_id, struct error *err);
/* `ret` points to a pointer of the kind's type, which gets a new reference. */
int session_get(struct session *session, enum object_kind kind, uint64_t id, void *ret,
                struct error *err);
/* kiln_gpu_submit, which is also busy if the session has its share of the submissions. */
int session_submit(struct session *session, struct kiln_gpu_graph *graph,
                   struct kiln_gpu_completion **ret, struct error *err);
/* Returns -EBUSY while work on it is in flight. */
int session_free_buffer(struct session *session, uint64_t id, struct error *err);
/* An object of any other kind. */
int session_forget(struct session *session, uint64_t id, struct error *err);
