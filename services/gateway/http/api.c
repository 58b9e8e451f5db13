/* The methods that only read, as GET requests. A message is asked of the replica only when the
 * client has taken the one before it. */
#include <ctype.h>
#include <sys/param.h>

#include "kiln/trace/v1/symbols.rpc.h"
#include "libs/base/lock.h"
#include "libs/base/text.h"
#include "services/gateway/farm/forward.h"
#include "services/gateway/farm/listing.h"
#include "services/gateway/http/query.h"
#include "services/gateway/http/site.h"

enum {
    BLOCK_BYTES = 32 << 10,
    /* JSON has ten times the size, and a client that stalls keeps a page of it here. */
    EVENTS_IN_PAGE = 1000,
};

struct answer {
    struct site *site;
    struct MHD_Connection *connection;
    struct permit permit;
    atomic_int refusal; /* negative once the permit is withdrawn, and then `refusal_err` is set */
    struct error refusal_err;
    const struct rpc_method *method;
    enum {
        FORM_JSON,
        FORM_LINES,
        FORM_EVENTS,
        FORM_FILE,
    } form;
    struct arena arena;
    ProtobufCMessage *request;
    int query_result;
    struct error err;
    bool is_overview;
    struct relay relay;
    uint64_t message_count;
    bool is_over;
    struct buffer out;
    size_t sent;
};

static void answer_free(void *context) {
    struct answer *answer = context;
    if (!answer)
        return;
    permit_cleanup(&answer->permit);
    relay_cleanup(&answer->relay);
    arena_cleanup(&answer->arena);
    buffer_cleanup(&answer->out);
    free(answer);
}
DEFINE_AUTO(answer)

static int find_method(struct answer *answer, const char *name) {
    const struct {
        const char *prefix;
        enum service service;
        struct rpc_service api;
    } apis[] = {
        {"gateway/", SERVICE_COUNT, kiln_gateway_v1_gateway_service_bind(NULL, NULL)},
        {"trace/", SERVICE_TRACE, service_api(SERVICE_TRACE)},
        {"symbols/", SERVICE_TRACE, kiln_trace_v1_symbol_service_bind(NULL, NULL)},
        {"heap/", SERVICE_HEAP, service_api(SERVICE_HEAP)},
        {"gpu/", SERVICE_GPU, service_api(SERVICE_GPU)},
    };
    static const char *const withheld[] = {"gateway/GetAddresses", "gpu/GetBlob", NULL};
    for (size_t i = 0; i < ARRAY_SIZE(apis); i++) {
        const struct rpc_method *method =
            api_method(apis[i].api, text_after(name, apis[i].prefix) ?: "");
        if (!method || !method->only_reads || text_matches_any(name, withheld))
            continue;
        answer->method = answer->relay.method = method;
        answer->relay.service = apis[i].service;
        answer->is_overview = apis[i].service == SERVICE_COUNT;
        return (answer->request = message_new(&answer->arena, method->request)) ? 0 : -ENOMEM;
    }
    return error_set(&answer->err, -ENOENT, "no method that only reads is called \"%.100s\"", name);
}

static enum MHD_Result take_argument(void *context, enum MHD_ValueKind kind, const char *name,
                                     const char *value) {
    struct answer *answer = context;
    if (strcmp(name, "instance") == 0)
        answer->relay.address = arena_strdup(&answer->arena, value ?: "");
    else
        answer->query_result =
            query_set(answer->request, name, value ?: "", &answer->arena, &answer->err);
    return answer->query_result == 0 ? MHD_YES : MHD_NO;
}

static void add_message(struct answer *answer, const ProtobufCMessage *message) {
    answer->message_count++;
    if (answer->form == FORM_FILE) {
        buffer_sink(&answer->out, span_of_field(FIELD(ProtobufCBinaryData, message,
                                                      message->descriptor->fields)));
        return;
    }
    buffer_printf(&answer->out, "%s", answer->form == FORM_EVENTS ? "data: " : "");
    print_message(&answer->out, message);
    buffer_printf(&answer->out, answer->form == FORM_EVENTS ? "\n\n" : "\n");
}

static void withdraw(void *context, int result, const struct error *err) {
    struct answer *answer = context;
    HOLD(&answer->site->lock);
    answer->refusal_err = *err;
    answer->refusal = result;
    pthread_cond_broadcast(&answer->site->changed);
}

static int pause_watch(struct answer *answer, uint32_t interval_ms) {
    struct site *site = answer->site;
    int64_t deadline_ns = clock_monotonic_ns() + interval_ms * NS_PER_MS;
    HOLD(&site->lock);
    while (!site->is_draining && !answer->refusal &&
           condition_wait_until(&site->changed, &site->lock, deadline_ns))
        continue;
    if (site->is_draining)
        return error_set(&answer->err, -EAGAIN, "the gateway is shutting down");
    return answer->refusal;
}

static int add_overview(struct answer *answer) {
    uint32_t interval_ms = answer->message_count ? watch_interval_ms((void *)answer->request) : 0;
    AUTO(overview) struct overview *overview = NULL;
    int r = interval_ms ? pause_watch(answer, interval_ms) : 0;
    if (r < 0 ||
        (r = overviews_get(answer->site->overviews, WATCH_AGE_NS(interval_ms), &overview)) < 0)
        return r;
    /* Both methods' responses have this one field. */
    GATEWAY(WatchOverviewResponse) response = GATEWAY_INIT(WATCH_OVERVIEW_RESPONSE);
    response.overview = overview_message(overview);
    add_message(answer, &response.base);
    return 1;
}

static bool is_merged(const struct answer *answer) {
    return method_is_listing(answer->method) && !answer->relay.address;
}

static int fetch_next(struct answer *answer) {
    if (answer->is_overview)
        return add_overview(answer);
    AUTO(rpc_message) ProtobufCMessage *page = NULL;
    const ProtobufCMessage *message = NULL;
    int r = is_merged(answer) ? listing_merge(answer->site->relays, answer->relay.service,
                                              answer->request, &page, &answer->err)
                              : relay_read(&answer->relay, &message, &answer->err);
    if (r < 0 || (!page && !message))
        return r;
    add_message(answer, page ?: message);
    return 1;
}

/* Returns 1 if it has added a message to an empty `out`, and 0 at the end. */
static int add_next(struct answer *answer) {
    int r = answer->refusal ? 0 : fetch_next(answer);
    if (!answer->refusal)
        return r;
    answer->out.size = 0;
    answer->err = answer->refusal_err;
    return answer->refusal;
}

/* The status has gone out long ago, so the end has to say how it went. */
static void add_end(struct answer *answer, int result) {
    answer->is_over = true;
    if (answer->form == FORM_EVENTS)
        buffer_printf(&answer->out, result < 0 ? "event: failure\ndata: " : "event: end\ndata: {}");
    if (result < 0)
        print_error(&answer->out, result, &answer->err);
    if (answer->form == FORM_EVENTS || result < 0)
        buffer_printf(&answer->out, answer->form == FORM_EVENTS ? "\n\n" : "\n");
}

static ssize_t read_body(void *context, uint64_t position, char *block, size_t capacity) {
    struct answer *answer = context;
    /* Within a message there is no way to say why. */
    if (answer->refusal && !answer->is_over && answer->sent < answer->out.size)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    while (answer->sent == answer->out.size && !answer->out.failed) {
        if (answer->is_over)
            return MHD_CONTENT_READER_END_OF_STREAM;
        answer->sent = answer->out.size = 0;
        int r = add_next(answer);
        struct exchange exchange = {answer->site, .connection = answer->connection};
        exchange_restart_clock(&exchange);
        if (r < 0 && answer->form == FORM_FILE)
            return MHD_CONTENT_READER_END_WITH_ERROR;
        if (r <= 0)
            add_end(answer, r);
    }
    if (answer->out.failed)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    size_t size = MIN(capacity, answer->out.size - answer->sent);
    memcpy(block, answer->out.data + answer->sent, size);
    answer->sent += size;
    return (ssize_t)size;
}

static const char *ending_of(const ProtobufCMessage *request) {
    static const char *const endings[][2] = {
        {"PPROF", ".pb.gz"},    {"SPEEDSCOPE", ".speedscope.json"},
        {"FOLDED", ".folded"},  {"SVG", ".svg"},
        {"KILN", ".kiln-heap"},
    };
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(request->descriptor, "format");
    const ProtobufCEnumValue *format =
        field ? protobuf_c_enum_descriptor_get_value(field->descriptor, FIELD(int, request, field))
              : NULL;
    for (size_t i = 0; format && i < ARRAY_SIZE(endings); i++)
        if (text_ends_with(format->name, endings[i][0]))
            return endings[i][1];
    return ".json";
}

static void name_file(struct MHD_Response *response, const ProtobufCMessage *request) {
    char **id = message_text(request, "run_id") ?: message_text(request, "profile_id");
    char stem[40], header[128];
    snprintf(stem, sizeof(stem), "%s", id ? *id : "lanes");
    for (char *c = stem; *c; c++)
        *c = isalnum((unsigned char)*c) ? *c : '_';
    snprintf(header, sizeof(header), "attachment; filename=\"kiln-%s%s\"", stem,
             ending_of(request));
    MHD_add_response_header(response, "Content-Disposition", header);
}

static int begin(struct answer *answer, const struct exchange *exchange, const char *name) {
    int r = find_method(answer, name);
    if (!answer->request)
        return r;
    if (answer->request->descriptor == &kiln__trace__v1__read_run_request__descriptor)
        ((Kiln__Trace__V1__ReadRunRequest *)answer->request)->page_size = EVENTS_IN_PAGE;
    MHD_get_connection_values(exchange->connection, MHD_GET_ARGUMENT_KIND, take_argument, answer);
    answer->form = !answer->method->streams_responses ? FORM_JSON
                   : strstr(name, "/Export")          ? FORM_FILE
                   : strstr(exchange_header(exchange, "Accept") ?: "", "text/event-stream")
                       ? FORM_EVENTS
                       : FORM_LINES;
    answer->relay.client_hash = (uint64_t)clock_monotonic_ns();
    if (answer->query_result < 0)
        return answer->query_result;
    if (!answer->is_overview && !is_merged(answer)) {
        r = forward_start(&answer->relay, answer->request, &answer->err);
        if (r < 0)
            return r;
    }
    /* The first message tells the status. */
    r = add_next(answer);
    if (r == 0)
        add_end(answer, 0);
    return r;
}

enum MHD_Result serve_api(struct exchange *exchange, const char *name) {
    static const char *const types[] = {"application/json", "application/x-ndjson",
                                        "text/event-stream", "application/octet-stream"};
    AUTO(answer) struct answer *answer = malloc(sizeof(*answer));
    if (!answer)
        return reply_error(exchange, -ENOMEM);
    *answer = (struct answer){
        exchange->site, exchange->connection, .permit = {.withdraw = withdraw, .context = answer},
        .relay = {.relays = exchange->site->relays, .refusal = &answer->refusal}};
    int r = access_admit_client(exchange, &answer->permit);
    if (r < 0)
        return reply_error(exchange, r);
    r = begin(answer, exchange, name);
    exchange->err = answer->err;
    if (r < 0)
        return reply_error(exchange, r);
    const char *type = types[answer->form];
    if (answer->form == FORM_JSON)
        return reply_bytes(exchange, type, &answer->out);
    struct MHD_Response *response = MHD_create_response_from_callback(
        MHD_SIZE_UNKNOWN, BLOCK_BYTES, read_body, answer, answer_free);
    if (response && answer->form == FORM_FILE)
        name_file(response, answer->request);
    if (response)
        answer = NULL;
    return reply_with(exchange, MHD_HTTP_OK, type, response);
}
