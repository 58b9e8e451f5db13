/* What a client has for as long as a call lasts, and so loses however it ends. */
#include "libs/base/clock.h"
#include "libs/base/counter.h"
#include "libs/base/text.h"
#include "services/gpu/service.h"

enum {
    /* Memory comes free in many ways, so the first in line looks for itself. */
    FIRST_IN_LINE_POLL_MS = 10,
    POLL_MS = 100,
};

static bool is_heartbeat_due(const struct rpc_call *call, int64_t sent_ns) {
    return !rpc_call_is_local(call) && clock_monotonic_ns() - sent_ns >= HEARTBEAT_NS;
}

static int open_session(struct arbiter *arbiter, const GPU(OpenSessionRequest) *request,
                        struct session **ret, uint64_t *ret_quota_bytes, struct error *err) {
    AUTO(kiln_gpu) struct kiln_gpu *gpu = NULL;
    struct kiln_gpu_quota *quota = NULL;
    int r = arbiter_gpu(arbiter, &gpu, err)
                ?: arbiter_new_quota(arbiter, gpu, request->reservation, request->quota_bytes,
                                     &quota, err);
    if (r < 0)
        return r;
    *ret_quota_bytes = kiln_gpu_quota_usage(gpu, quota).max_bytes;
    return sessions_open(&arbiter->sessions, quota, ret, err);
}

SENDING(handle_open_session, OpenSession) {
    GPU(OpenSessionResponse) response = GPU_INIT(OPEN_SESSION_RESPONSE);
    struct session *session = NULL;
    int r = open_session(arbiter_of(call), request, &session, &response.quota_bytes, err);
    if (!session)
        return r;
    response.session = session->name.text;
    while (r >= 0) {
        response.device_loss_count = counter_read(&session->loss_count);
        r = kiln_gpu_v1_gpu_service_open_session_send(call, &response, err);
        int64_t sent_ns = clock_monotonic_ns();
        while (r >= 0 && response.device_loss_count == counter_read(&session->loss_count) &&
               !is_heartbeat_due(call, sent_ns))
            r = rpc_call_wait(call, POLL_MS, err);
    }
    session_close(session);
    return r;
}

/* Returns whether there is news for the client. */
static bool try_ticket(struct arbiter *arbiter, struct ticket *ticket,
                       GPU(ReserveResponse) *response) {
    if (response->is_admitted)
        return false;
    /* The budget is the same whether or not the device is lost. */
    AUTO(kiln_gpu) struct kiln_gpu *gpu = arbiter_peek(arbiter);
    uint32_t ahead_count = ticket_try(ticket, gpu, &arbiter->blobs);
    response->is_admitted = ticket->info.is_admitted;
    if (MOVE_LEAVING(response->ahead_count, ahead_count) == ahead_count && !response->is_admitted)
        return false;
    struct kiln_gpu_usage usage = kiln_gpu_quota_usage(gpu, NULL);
    struct blob_totals blobs = blobs_totals(&arbiter->blobs);
    response->available_bytes = usage.max_bytes - usage.used_bytes + blobs.evictable_bytes;
    response->is_kept_out_by_pins = ticket->info.bytes > usage.max_bytes - blobs.pinned_bytes;
    return true;
}

static int join(struct arbiter *arbiter, const GPU(ReserveRequest) *request, struct ticket **ret,
                struct error *err) {
    AUTO(kiln_gpu) struct kiln_gpu *gpu = NULL;
    return arbiter_gpu(arbiter, &gpu, err)
               ?: admission_join(&arbiter->admission, gpu, request->size_bytes, request->label,
                                 request->reservation, ret, err);
}

SENDING(handle_reserve, Reserve) {
    struct arbiter *arbiter = arbiter_of(call);
    AUTO(ticket) struct ticket *ticket = NULL;
    int r = join(arbiter, request, &ticket, err);
    if (!ticket)
        return r;
    GPU(ReserveResponse) response = GPU_INIT(RESERVE_RESPONSE);
    response.reservation = ticket->name.text;
    response.ahead_count = UINT32_MAX;
    for (int64_t sent_ns = 0; r >= 0;) {
        if (try_ticket(arbiter, ticket, &response) || is_heartbeat_due(call, sent_ns)) {
            r = kiln_gpu_v1_gpu_service_reserve_send(call, &response, err);
            sent_ns = clock_monotonic_ns();
        }
        if (!response.is_admitted && request->max_wait_ns &&
            (uint64_t)(clock_monotonic_ns() - ticket->info.since_ns) >= request->max_wait_ns)
            return error_set(err, -ETIMEDOUT, "%s did not come free within %s",
                             quantity_of_bytes(request->size_bytes).text,
                             quantity_of_ns(request->max_wait_ns).text);
        bool is_first = !response.is_admitted && response.ahead_count == 0;
        r = r ?: rpc_call_wait(call, is_first ? FIRST_IN_LINE_POLL_MS : POLL_MS, err);
    }
    return r;
}
