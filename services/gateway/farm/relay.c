#include "services/gateway/farm/relay.h"

#include <utlist.h>

#include "libs/base/checksum.h"
#include "libs/base/lock.h"
#include "libs/base/text.h"

enum {
    /* Checks for which a replica may be slow before its answer has begun, and after. */
    MAX_SLOW_CHECKS = 2,
    MAX_SLOW_CHECKS_MIDWAY = 30,
};

static void cancel_if_stale(struct relay *relay) {
    bool is_slow = replica_health(relay->replica, NULL) == HEALTH(SLOW);
    relay->slow_count = is_slow ? relay->slow_count + 1 : 0;
    bool has_other = relay->request && (relay->is_one_of_many || relay->candidates.list.count) &&
                     !__atomic_load_n(&relay->has_answer, __ATOMIC_RELAXED);
    if (relay->slow_count >= (has_other ? MAX_SLOW_CHECKS : MAX_SLOW_CHECKS_MIDWAY) ||
        (relay->refusal && *relay->refusal < 0) ||
        (relay->call && rpc_call_check(relay->call, NULL) < 0))
        rpc_stream_cancel(relay->stream);
}

void relays_cancel_stale(struct relays *relays) {
    HOLD(&relays->lock);
    for (struct relay *relay = relays->open; relay; relay = relay->next)
        cancel_if_stale(relay);
}

void relays_cancel(struct relays *relays) {
    HOLD(&relays->lock);
    for (struct relay *relay = relays->open; relay; relay = relay->next)
        rpc_stream_cancel(relay->stream);
}

static void disconnect(struct relay *relay) {
    if (relay->stream) {
        HOLD(&relay->relays->lock);
        DL_DELETE(relay->relays->open, relay);
    }
    rpc_stream_free(MOVE(relay->stream));
    replica_release(MOVE(relay->replica));
    relay->slow_count = 0;
}

void relay_cleanup(struct relay *relay) {
    disconnect(relay);
    replicas_cleanup(&relay->candidates);
    arena_cleanup(&relay->arena);
}

/* Each key has its own order of the replicas, which a new replica changes for few keys. */
static uint64_t rank(struct replica *replica, uint64_t key) {
    uint64_t parts[] = {key, checksum_short(span_of_text(replica->address))};
    GATEWAY(Health) health = replica_health(replica, NULL);
    uint64_t class = health == HEALTH(UP) ? 2 : health == HEALTH(DOWN);
    return class << 62 | checksum_short((struct span){parts, sizeof(parts)}) >> 2;
}

static char **id_in(const ProtobufCMessage *request) {
    return !request ? NULL : message_text(request, "run_id") ?: message_text(request, "profile_id");
}

static int take_best(struct relay *relay, struct error *err) {
    char **id = id_in(relay->request);
    uint64_t key = id ? checksum_short(span_of_text(*id)) : relay->client_hash;
    struct replica **best = relay->candidates.list.items;
    VECTOR_EACH (replica, &relay->candidates.list)
        best = rank(*replica, key) > rank(*best, key) ? replica : best;
    relay->replica = MOVE_LEAVING(*best, *vector_last(&relay->candidates.list));
    relay->candidates.list.count--;
    relay->asked_count++;
    /* An upload cannot be repeated elsewhere, so it must not go to a replica that has just died. */
    if (relay->replica->client && !relay->request && relay->candidates.list.count)
        return farm_check(relay->relays->farm, relay->replica, &(struct error){0});
    if (relay->replica->client)
        return farm_wake(relay->relays->farm, relay->replica, err);
    replica_health(relay->replica, err);
    return -EAGAIN;
}

static int start_at_best(struct relay *relay, struct error *err) {
    disconnect(relay);
    int r = take_best(relay, err);
    if (r < 0)
        return r;
    return rpc_stream_start_later(relay->replica->client, relay->method, &relay->stream, err);
}

int relay_connect(struct relay *relay, struct error *err) {
    int r = -EAGAIN;
    while (r < 0 && relay->candidates.list.count)
        r = start_at_best(relay, err);
    if (r < 0)
        return r;
    {
        HOLD(&relay->relays->lock);
        DL_APPEND(relay->relays->open, relay);
    }
    rpc_stream_greet(relay->stream);
    /* If this fails, the read tells why. */
    if (relay->request)
        rpc_stream_write(relay->stream, relay->request, NULL);
    return 0;
}

static int find_candidates(struct relay *relay, struct error *err) {
    struct replicas *candidates = &relay->candidates;
    if (farm_list(relay->relays->farm, relay->service, candidates) < 0)
        return -ENOMEM;
    size_t kept = 0;
    VECTOR_EACH (replica, &candidates->list) {
        if (!relay->address || strcmp((*replica)->address, relay->address) == 0)
            candidates->list.items[kept++] = *replica;
        else
            replica_release(*replica);
    }
    candidates->list.count = kept;
    return kept ? 0
                : error_set(err, -EAGAIN, "the gateway knows of no %skiln-%s",
                            relay->address ? "such " : "", service_name(relay->service));
}

int relay_prepare(struct relay *relay, const ProtobufCMessage *request, struct error *err) {
    if (request) {
        relay->request = message_copy(&relay->arena, request);
        if (!relay->request)
            return -ENOMEM;
    }
    return find_candidates(relay, err);
}

/* The others are asked only if they are up, so that a thing which does not exist is not waited for.
 */
static bool is_worth_going_on(struct relay *relay, int result) {
    if (relay->has_answer || !relay->request)
        return false;
    /* A client that asks for a binary must hear what the replica of its import has. */
    bool may_be_elsewhere = result == -ENOENT && (id_in(relay->request) || !relay->call);
    VECTOR_EACH (replica, &relay->candidates.list)
        if (result == -EAGAIN || (may_be_elsewhere && replica_health(*replica, NULL) == HEALTH(UP)))
            return true;
    return false;
}

/* What no replica that answers has may still exist. */
static int explain_not_found(struct relay *relay, struct error *err) {
    char **id = id_in(relay->request);
    if (id && relay->candidates.list.count) {
        struct replica *unasked = relay->candidates.list.items[0];
        replica_health(unasked, &relay->absence);
        replica_blame(unasked, -EAGAIN, &relay->absence);
    }
    if (id && *relay->absence.message)
        return error_set(err, -EAGAIN, "no replica that answers has \"%.64s\"; %s", *id,
                         relay->absence.message);
    if (id && relay->asked_count > 1 && text_ends_with(relay->method->path, "/Diff"))
        return error_set(err, -ENOENT,
                         "no replica has both; only replicas that share a bucket (--s3) can "
                         "compare each other's");
    return -ENOENT;
}

static int blame_replica(struct relay *relay, int result, struct error *err) {
    HOLD(&relay->relays->lock);
    if (result == -ECANCELED && relay->slow_count)
        result = error_set(err, -EAGAIN, "it does not answer");
    /* The client's own token was good. */
    if (result == -ENOKEY || result == -EACCES)
        result = error_wrap(err, -EAGAIN, "it refuses the gateway%s",
                            result == -ENOKEY ? "'s token" : "");
    if (result == -ENOSYS && replica_health(relay->replica, NULL) == HEALTH(DOWN))
        result = -EAGAIN;
    if (result == -EAGAIN) {
        replica_blame(relay->replica, result, err);
        relay->absence = *err;
    }
    return result;
}

static int read_either(struct relay *relay, const ProtobufCMessage **ret_message,
                       struct grpc_byte_buffer **ret_bytes, struct error *err) {
    bool one_lacks_it = false;
    for (;;) {
        int r = ret_bytes ? rpc_stream_read_packed(relay->stream, ret_bytes, err)
                          : rpc_stream_read(relay->stream, ret_message, err);
        if (r >= 0) {
            __atomic_store_n(&relay->has_answer, true, __ATOMIC_RELAXED);
            return r;
        }
        r = blame_replica(relay, r, err);
        one_lacks_it |= r == -ENOENT && id_in(relay->request);
        /* A replica that has only just died is still asked, maybe as the last. */
        bool is_not_found = r == -ENOENT || (r == -EAGAIN && one_lacks_it);
        if (!is_worth_going_on(relay, r))
            return is_not_found && !relay->has_answer ? explain_not_found(relay, err) : r;
        r = relay_connect(relay, err);
        if (r < 0)
            return r;
        *err = (struct error){0};
    }
}

int relay_read(struct relay *relay, const ProtobufCMessage **ret, struct error *err) {
    return read_either(relay, ret, NULL, err);
}

int relay_read_packed(struct relay *relay, struct grpc_byte_buffer **ret, struct error *err) {
    return read_either(relay, NULL, ret, err);
}
