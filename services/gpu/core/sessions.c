#include "services/gpu/core/sessions.h"

#include <inttypes.h>
#include <uthash.h>
#include <utlist.h>

#include "libs/base/lock.h"

enum {
    MAX_SESSIONS = 256,
    /* A graph's command buffers weigh as much as this many nodes. */
    GRAPH_WEIGHT = 64,
    /* A shared buffer takes a block and a descriptor, of which there are few for all clients. */
    SHARED_WEIGHT = 64,
    MAX_PENDING = 256,
};

static const struct {
    const char *name;
    size_t max_weight;
    const char *unit;
} kinds[] = {
    [OBJECT_BUFFER] = {"buffer", 16384, "buffers, of which a shared one counts as 64"},
    [OBJECT_SHADER] = {"shader", 256, "shaders"},
    [OBJECT_GRAPH] = {"graph", 262144, "nodes in its graphs, with 64 more for each"},
    [OBJECT_COMPLETION] = {"completion", 1024, "completions"},
};

struct object {
    uint64_t id;
    void *value;
    size_t weight;
    UT_hash_handle hh;
};

static void *retain(enum object_kind kind, void *value) {
    return kind == OBJECT_BUFFER   ? (void *)kiln_gpu_buffer_retain(value)
           : kind == OBJECT_SHADER ? (void *)kiln_gpu_shader_retain(value)
           : kind == OBJECT_GRAPH  ? (void *)kiln_gpu_graph_retain(value)
                                   : (void *)kiln_gpu_completion_retain(value);
}

static void release(enum object_kind kind, void *value) {
    if (kind == OBJECT_BUFFER)
        kiln_gpu_buffer_release(value);
    else if (kind == OBJECT_SHADER)
        kiln_gpu_shader_release(value);
    else if (kind == OBJECT_GRAPH)
        kiln_gpu_graph_release(value);
    else
        kiln_gpu_completion_release(value);
}

static void drop(struct session *session, enum object_kind kind, struct object *object) {
    HASH_DEL(session->tables[kind], object);
    session->weights[kind] -= object->weight;
    release(kind, object->value);
    free(object);
}

static void drop_all(struct session *session, enum object_kind end) {
    for (enum object_kind kind = 0; kind < end; kind++) {
        struct object *object, *next;
        HASH_ITER (hh, session->tables[kind], object, next)
            drop(session, kind, object);
    }
}

int sessions_open(struct sessions *sessions, struct kiln_gpu_quota *quota, struct session **ret,
                  struct error *err) {
    AUTO(kiln_gpu_quota) struct kiln_gpu_quota *own = quota;
    HOLD(&sessions->lock);
    if (sessions->count == MAX_SESSIONS)
        return error_set(err, -ENOBUFS, "%d sessions are open, which is the limit", MAX_SESSIONS);
    struct session *session = malloc(sizeof(*session));
    if (!session)
        return -ENOMEM;
    *session = (struct session){.sessions = sessions,
                                .reference_count = 1,
                                .quota = MOVE(own),
                                .lock = PTHREAD_MUTEX_INITIALIZER};
    session->name = secret_new();
    DL_APPEND(sessions->list, session);
    sessions->count++;
    *ret = session;
    return 0;
}

/* The latest first, or the end of one would start the next. */
static void cancel_all(struct session *session) {
    while (session->pending.count) {
        struct kiln_gpu_completion *completion = session->pending.items[--session->pending.count];
        kiln_gpu_completion_cancel(completion);
        kiln_gpu_completion_release(completion);
    }
    vector_cleanup(&session->pending);
}

void session_close(struct session *session) {
    {
        HOLD(&session->lock);
        session->is_closed = true;
        cancel_all(session);
        drop_all(session, OBJECT_KIND_COUNT);
    }
    {
        HOLD(&session->sessions->lock);
        DL_DELETE(session->sessions->list, session);
        session->sessions->count--;
    }
    session_free(session);
}

static int explain_end(struct error *err) {
    return error_set(err, -ENOENT,
                     "there is no such session: one lasts as long as its OpenSession");
}

/* In the same time wherever they differ. */
static bool is_named(const struct session *session, const char *name) {
    unsigned difference = strlen(name) != sizeof(session->name.text) - 1;
    for (size_t i = 0; i < sizeof(session->name.text) && name[i]; i++)
        difference |= (unsigned)(name[i] ^ session->name.text[i]);
    return difference == 0;
}

int sessions_find(struct sessions *sessions, const char *name, struct session **ret,
                  struct error *err) {
    HOLD(&sessions->lock);
    for (struct session *session = sessions->list; session; session = session->next) {
        if (is_named(session, name)) {
            reference_take(&session->reference_count);
            *ret = session;
            return 0;
        }
    }
    return explain_end(err);
}

void session_free(struct session *session) {
    if (!session || reference_drop(&session->reference_count) > 0)
        return;
    kiln_gpu_quota_release(session->quota);
    free(session);
}

uint32_t sessions_count(struct sessions *sessions) {
    HOLD(&sessions->lock);
    return sessions->count;
}

static void sweep(struct session *session) {
    HOLD(&session->lock);
    drop_all(session, OBJECT_COMPLETION);
    __atomic_fetch_add(&session->loss_count, 1, __ATOMIC_RELAXED);
}

void sessions_sweep(struct sessions *sessions) {
    HOLD(&sessions->lock);
    for (struct session *session = sessions->list; session; session = session->next)
        sweep(session);
}

static int make_room(struct session *session, const struct kiln_gpu *gpu, enum object_kind kind,
                     size_t weight, struct error *err) {
    bool is_full = session->weights[kind] + weight > kinds[kind].max_weight;
    if (session->is_closed)
        return explain_end(err);
    if (kind == OBJECT_COMPLETION) {
        if (is_full)
            drop(session, kind, session->tables[kind]);
        return 0;
    }
    return is_full ? error_set(err, -ENOBUFS, "a session has at most %zu %s",
                               kinds[kind].max_weight, kinds[kind].unit)
                   : check_not_lost(gpu, err);
}

int session_add(struct session *session, const struct kiln_gpu *gpu, enum object_kind kind,
                void *value, size_t weight, uint64_t *ret_id, struct error *err) {
    HOLD(&session->lock);
    weight += kind == OBJECT_GRAPH ? GRAPH_WEIGHT : 0;
    if (kind == OBJECT_BUFFER && gpu_buffer_info(value).sharing &&
        !gpu_buffer_info(value).is_sealed)
        weight = SHARED_WEIGHT;
    int r = make_room(session, gpu, kind, weight, err);
    struct object *object = r == 0 ? malloc(sizeof(*object)) : NULL;
    if (!object) {
        release(kind, value);
        return r ?: -ENOMEM;
    }
    *ret_id = __atomic_add_fetch(&session->sessions->last_id, 1, __ATOMIC_RELAXED);
    *object = (struct object){*ret_id, value, .weight = weight};
    HASH_ADD(hh, session->tables[kind], id, sizeof(object->id), object);
    session->weights[kind] += weight;
    return 0;
}

static struct object *find(const struct session *session, enum object_kind kind, uint64_t id) {
    struct object *object;
    HASH_FIND(hh, session->tables[kind], &id, sizeof(id), object);
    return object;
}

static int explain_absence(const struct session *session, const char *kind, uint64_t id,
                           struct error *err) {
    return error_set(err, -ENOENT, "this session has no %s %" PRIu64 "%s", kind, id,
                     session->loss_count ? ": the device was lost, and all that was on it" : "");
}

int session_get(struct session *session, enum object_kind kind, uint64_t id, void *ret,
                struct error *err) {
    HOLD(&session->lock);
    const struct object *object = find(session, kind, id);
    if (!object)
        return explain_absence(session, kinds[kind].name, id, err);
    memcpy(ret, &(void *){retain(kind, object->value)}, sizeof(void *));
    return 0;
}

static void forget_ended(struct session *session) {
    size_t kept = 0;
    VECTOR_EACH (completion, &session->pending) {
        if (kiln_gpu_completion_poll(*completion) == -EBUSY)
            session->pending.items[kept++] = *completion;
        else
            kiln_gpu_completion_release(*completion);
    }
    session->pending.count = kept;
}

int session_submit(struct session *session, struct kiln_gpu_graph *graph,
                   struct kiln_gpu_completion **ret, struct error *err) {
    HOLD(&session->lock);
    if (session->is_closed)
        return explain_end(err);
    if (session->pending.count == MAX_PENDING)
        forget_ended(session);
    if (session->pending.count == MAX_PENDING)
        return -EBUSY;
    if (!vector_reserve(&session->pending, 1))
        return -ENOMEM;
    int r = gpu_result(kiln_gpu_submit(graph, ret), err);
    return r ?: vector_push(&session->pending, kiln_gpu_completion_retain(*ret));
}

int session_free_buffer(struct session *session, uint64_t id, struct error *err) {
    HOLD(&session->lock);
    struct object *object = find(session, OBJECT_BUFFER, id);
    if (!object)
        return explain_absence(session, "buffer", id, err);
    /* The work on a blob may be another client's. */
    if (!gpu_buffer_info(object->value).is_sealed) {
        int r = gpu_result(kiln_gpu_buffer_free(object->value), err);
        if (r < 0)
            return r;
        object->value = NULL;
    }
    drop(session, OBJECT_BUFFER, object);
    return 0;
}

int session_forget(struct session *session, uint64_t id, struct error *err) {
    HOLD(&session->lock);
    for (enum object_kind kind = OBJECT_SHADER; kind < OBJECT_KIND_COUNT; kind++) {
        struct object *object = find(session, kind, id);
        if (object) {
            drop(session, kind, object);
            return 0;
        }
    }
    return explain_absence(session, "shader, graph or completion", id, err);
}
