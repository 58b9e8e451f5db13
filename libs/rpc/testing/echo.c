#include "libs/rpc/testing/echo.h"

#include <stdatomic.h>

#include "libs/base/clock.h"

static atomic_uint waiting_count, interrupted_count, sent_count, received_count, complete_sum_count;

static int wait_through_drain(struct rpc_call *call, uint32_t wait_ms, struct error *err) {
    int r = 0;
    int64_t end = clock_monotonic_ns() + wait_ms * NS_PER_MS;
    while (clock_monotonic_ns() < end && (r = rpc_call_check(call, err)) == 0)
        clock_sleep_ns(NS_PER_MS);
    return r;
}

static int echo(struct rpc_call *call, const Kiln__Testing__V1__EchoRequest *request,
                Kiln__Testing__V1__EchoResponse *response, struct error *err) {
    waiting_count++;
    int r = request->outlast_drain ? wait_through_drain(call, request->wait_ms, err)
                                   : rpc_call_wait(call, request->wait_ms, err);
    waiting_count--;
    interrupted_count += r < 0;
    if (request->fail_with_errno)
        return error_set(err, -(int)request->fail_with_errno, "%s", request->text);
    response->text = request->text;
    return r;
}

static int count(struct rpc_call *call, const Kiln__Testing__V1__CountRequest *request,
                 struct error *err) {
    Kiln__Testing__V1__CountResponse response = KILN__TESTING__V1__COUNT_RESPONSE__INIT;
    response.payload.len = request->payload_bytes;
    response.payload.data = rpc_call_allocate(call, request->payload_bytes, 1);
    if (!response.payload.data)
        return -ENOMEM;
    for (; response.number < request->count; response.number++, sent_count++) {
        int r = kiln_testing_v1_echo_service_count_send(call, &response, err);
        if (r < 0) {
            interrupted_count++;
            return r;
        }
    }
    return 0;
}

static int sum(struct rpc_call *call, Kiln__Testing__V1__SumResponse *response, struct error *err) {
    const Kiln__Testing__V1__SumRequest *request;
    int r;
    while ((r = kiln_testing_v1_echo_service_sum_receive(call, &request, err)) > 0) {
        received_count++;
        response->total_bytes += request->payload.len;
        if (request->wait_ms && (r = rpc_call_wait(call, request->wait_ms, err)) < 0)
            break;
    }
    interrupted_count += r < 0;
    complete_sum_count += r == 0;
    return r;
}

static int chat(struct rpc_call *call, struct error *err) {
    const Kiln__Testing__V1__ChatRequest *request;
    Kiln__Testing__V1__ChatResponse response = KILN__TESTING__V1__CHAT_RESPONSE__INIT;
    int r;
    while ((r = kiln_testing_v1_echo_service_chat_receive(call, &request, err)) > 0) {
        response.text = request->text;
        if ((r = kiln_testing_v1_echo_service_chat_send(call, &response, err)) < 0)
            break;
    }
    return r;
}

static int inspect(struct rpc_call *call, const Kiln__Testing__V1__InspectRequest *request,
                   Kiln__Testing__V1__InspectResponse *response, struct error *err) {
    response->waiting_count = waiting_count;
    response->interrupted_count = interrupted_count;
    response->sent_count = sent_count;
    response->received_count = received_count;
    response->complete_sum_count = complete_sum_count;
    return 0;
}

struct rpc_service echo_service(void) {
    static const struct kiln_testing_v1_echo_service_handlers handlers = {
        .echo = echo,
        .count = count,
        .sum = sum,
        .chat = chat,
        .inspect = inspect,
    };
    return kiln_testing_v1_echo_service_bind(&handlers, NULL);
}
