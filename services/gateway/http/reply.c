#include <semaphore.h>

#include "libs/base/utf8.h"
#include "libs/rpc/json.h"
#include "services/gateway/http/site.h"

#define POLICY                                                                          \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "         \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " \
    "require-trusted-types-for 'script'"

enum {
    /* A message takes thirty times its size as a tree of JSON. */
    MAX_TREES = 4,
};

enum MHD_Result reply_with(struct exchange *exchange, unsigned status, const char *type,
                           struct MHD_Response *response) {
    static const char *const headers[][2] = {
        {"Content-Security-Policy", POLICY},
        {"X-Content-Type-Options", "nosniff"},
        {"Referrer-Policy", "no-referrer"},
        {"Cross-Origin-Resource-Policy", "same-origin"},
        {"Cross-Origin-Opener-Policy", "same-origin"},
    };
    if (!response)
        return MHD_NO;
    for (size_t i = 0; i < ARRAY_SIZE(headers); i++)
        MHD_add_response_header(response, headers[i][0], headers[i][1]);
    MHD_add_response_header(response, "Content-Type", type);
    if (!MHD_get_response_header(response, "Cache-Control"))
        MHD_add_response_header(response, "Cache-Control", "no-store");
    if (status == MHD_HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, "WWW-Authenticate", "Bearer");
    enum MHD_Result result = MHD_queue_response(exchange->connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static struct MHD_Response *response_of(struct buffer *body) {
    return body->failed
               ? NULL
               : MHD_create_response_from_buffer(body->size, body->data, MHD_RESPMEM_MUST_COPY);
}

enum MHD_Result reply_bytes(struct exchange *exchange, const char *type, struct buffer *body) {
    return reply_with(exchange, MHD_HTTP_OK, type, response_of(body));
}

enum MHD_Result reply_text(struct exchange *exchange, unsigned status, const char *text) {
    return reply_with(
        exchange, status, "text/plain; charset=utf-8",
        MHD_create_response_from_buffer(strlen(text), (char *)text, MHD_RESPMEM_PERSISTENT));
}

static const struct outcome {
    const char *name;
    unsigned status;
} * outcome_of(int result) {
    /* By gRPC's status codes. */
    static const struct outcome outcomes[] = {
        {"OK", 200},
        {"CANCELLED", 503},
        {"UNKNOWN", 500},
        {"INVALID_ARGUMENT", 400},
        {"DEADLINE_EXCEEDED", 504},
        {"NOT_FOUND", 404},
        {"ALREADY_EXISTS", 409},
        {"PERMISSION_DENIED", 403},
        {"RESOURCE_EXHAUSTED", 429},
        {"FAILED_PRECONDITION", 400},
        {"ABORTED", 409},
        {"OUT_OF_RANGE", 400},
        {"UNIMPLEMENTED", 501},
        {"INTERNAL", 500},
        {"UNAVAILABLE", 503},
        {"DATA_LOSS", 500},
        {"UNAUTHENTICATED", 401},
    };
    return &outcomes[rpc_status_of(result)];
}

static int append(const char *bytes, size_t size, void *out) {
    return buffer_sink(out, (struct span){bytes, size}) < 0 ? -1 : 0;
}

static void print_json(struct buffer *out, json_t *json) {
    out->failed |= !json || json_dump_callback(json, append, out, JSON_COMPACT) < 0;
    json_decref(json);
}

void print_error(struct buffer *out, int result, const struct error *err) {
    struct error copy;
    snprintf(copy.message, sizeof(copy.message), "%s", error_text(err, result));
    utf8_repair(copy.message);
    print_json(out, json_pack("{s:{s:s,s:s}}", "error", "status", outcome_of(result)->name,
                              "message", copy.message));
}

static sem_t trees;

__attribute__((constructor)) static void allow_trees(void) {
    sem_init(&trees, 0, MAX_TREES);
}

void print_message(struct buffer *out, const ProtobufCMessage *message) {
    while (sem_wait(&trees) < 0)
        continue;
    print_json(out, rpc_message_to_json(message));
    sem_post(&trees);
}

enum MHD_Result reply_error(struct exchange *exchange, int result) {
    AUTO(buffer) struct buffer body = {0};
    print_error(&body, result, &exchange->err);
    buffer_printf(&body, "\n");
    return reply_with(exchange, outcome_of(result)->status, "application/json", response_of(&body));
}
