#include "services/gateway/farm/inquiry.h"

#include <sys/param.h>

#include "kiln/service/v1/service.rpc.h"
#include "kiln/trace/v1/trace.rpc.h"
#include "libs/base/clock.h"
#include "libs/base/text.h"
#include "libs/base/utf8.h"

#define BUILD_AGE_NS (NS_PER_SECOND * 24 * 3600)

enum {
    MAX_BLOBS = 100,
    RUNS_IN_PAGE = 1000,
    MAX_PAGES = 10,
};

void inquiry_cleanup(struct inquiry *inquiry) {
    VECTOR_EACH (answer, &inquiry->answers)
        rpc_message_cleanup(answer);
    vector_cleanup(&inquiry->answers);
    vector_cleanup(&inquiry->builds);
}

/* The answer lasts as long as the inquiry. A NULL request has no field set. */
static int ask(struct inquiry *inquiry, struct rpc_service api, const char *method,
               const ProtobufCMessage *request, void *ret_message) {
    struct rpc_client client = *inquiry->replica->client;
    client.timeout_ms = (uint32_t)MAX(1, (inquiry->deadline_ns - clock_monotonic_ns()) / NS_PER_MS);
    ProtobufCMessage *answer = NULL;
    int r = !vector_reserve(&inquiry->answers, 1) ? -ENOMEM
            : request
                ? rpc_client_call(&client, api_method(api, method), request, &answer, &inquiry->err)
                : call_plainly(&client, api, method, &answer, &inquiry->err);
    if (!answer)
        return r < 0 ? r : -EIO;
    inquiry->answers.items[inquiry->answers.count++] = answer;
    memcpy(ret_message, &answer, sizeof(void *));
    return 0;
}

static int ask_server(struct inquiry *inquiry) {
    Kiln__Service__V1__GetStatsResponse *server = NULL;
    int r =
        ask(inquiry, kiln_service_v1_server_service_bind(NULL, NULL), "GetStats", NULL, &server);
    if (!server)
        return r;
    const char *expected = service_name(inquiry->replica->service);
    if (strcmp(text_after(server->name, "kiln-") ?: "", expected) != 0)
        return error_set(&inquiry->err, -EINVAL, "it is %s, and no kiln-%s", server->name,
                         expected);
    size_t kept = 0;
    for (size_t i = 0; i < server->n_methods; i++) {
        if (server->methods[i]->call_count)
            server->methods[kept++] = server->methods[i];
        else
            rpc_message_cleanup(&server->methods[i]);
    }
    server->n_methods = kept;
    inquiry->instance.server = server;
    return 0;
}

static void ask_blobs(struct inquiry *inquiry) {
    Kiln__Gpu__V1__ListBlobsResponse *answer = NULL;
    ask(inquiry, service_api(SERVICE_GPU), "ListBlobs", NULL, &answer);
    if (!answer || !answer->n_blobs)
        return;
    inquiry->instance.n_blobs = MIN(answer->n_blobs, MAX_BLOBS);
    inquiry->instance.blobs = answer->blobs + answer->n_blobs - inquiry->instance.n_blobs;
}

/* Returns whether it has them all. */
static bool ask_builds(struct inquiry *inquiry) {
    int64_t since_ns = clock_read_ns(CLOCK_REALTIME) - BUILD_AGE_NS;
    Kiln__Trace__V1__ListRunsRequest request = KILN__TRACE__V1__LIST_RUNS_REQUEST__INIT;
    request.page_size = RUNS_IN_PAGE;
    for (int i = 0; i < MAX_PAGES; i++) {
        Kiln__Trace__V1__ListRunsResponse *page = NULL;
        ask(inquiry, service_api(SERVICE_TRACE), "ListRuns", &request.base, &page);
        for (size_t j = 0; page && j < page->n_runs; j++) {
            if (page->runs[j]->created_unix_ns < since_ns)
                return true;
            if (page->runs[j]->build && vector_push(&inquiry->builds, page->runs[j]) < 0)
                return false;
        }
        if (!page || !*page->next_page_token)
            return page;
        request.page_token = page->next_page_token;
    }
    return false;
}

static int ask_all(struct inquiry *inquiry) {
    enum service service = inquiry->replica->service;
    int r = farm_wake(inquiry->farm, inquiry->replica, &inquiry->err);
    int64_t start_ns = clock_monotonic_ns();
    r = r ?: ask_server(inquiry)
                 ?: ask(inquiry, service_api(service), "GetStats", NULL,
                        stats_slot(&inquiry->stats, service));
    inquiry->instance.latency_ns = (uint64_t)(clock_monotonic_ns() - start_ns);
    if (r < 0)
        return r;
    if (service == SERVICE_GPU)
        ask_blobs(inquiry);
    if (inquiry->stats.trace &&
        (strcmp(inquiry->stats.trace->backend, "s3") != 0 ||
         !__atomic_exchange_n(inquiry->has_listed_bucket, true, __ATOMIC_RELAXED)))
        inquiry->lacks_builds = !ask_builds(inquiry);
    return 0;
}

void inquiry_run(struct inquiry *inquiry) {
    GATEWAY(Instance) *instance = &inquiry->instance;
    *instance = (GATEWAY(Instance))GATEWAY_INIT(INSTANCE);
    inquiry->stats = (GATEWAY(Stats))GATEWAY_INIT(STATS);
    instance->service = (char *)service_name(inquiry->replica->service);
    instance->address = inquiry->replica->address;
    /* One that is known to be slow is not waited for. Its checks go on, and will tell of its
     * return. */
    instance->health = replica_health(inquiry->replica, &inquiry->err);
    if (instance->health != HEALTH(SLOW) && inquiry->replica->client) {
        int r = ask_all(inquiry);
        instance->health = health_of_result(r);
        if (r == -ETIMEDOUT)
            error_set(&inquiry->err, r, "no answer within %s",
                      quantity_of_ns(farm_options(inquiry->farm)->deadline_ns).text);
    }
    if (instance->health == HEALTH(UP)) {
        instance->stats = &inquiry->stats;
        return;
    }
    utf8_repair(instance->error = inquiry->err.message);
    instance->server = NULL;
}
