#include "cli/trace/client.h"

#include "cli/json_pages.h"

int connect_to_trace(const struct options *options, struct rpc_client **ret, struct error *err) {
    return services_connect(&options->services, "trace", ret, err);
}

int find_run_operand(const struct options *options, char **ret, struct error *err) {
    *ret = options->operands[0] ?: "latest";
    return expect_operands(options, 0, 1, "a run", err);
}

int print_pages_to(FILE *out, const struct options *options, stream_starter *start,
                   const ProtobufCMessage *request, page_reader *read, void *context,
                   struct error *err) {
    AUTO(rpc_client) struct rpc_client *client = NULL;
    struct json_pages pages = {.out = out};
    int r = connect_to_trace(options, &client, err);
    if (r < 0)
        return r;
    r = read_pages(client, start, request, options->json ? read_json_page : read,
                   options->json ? &pages : context, err);
    if (r == 0 && options->json)
        json_pages_finish(&pages);
    return r;
}

const char *unit_of_run(const TRACE(Run) *run) {
    bool is_one = run->total_events + run->total_samples == 1;
    return run->total_samples ? is_one ? "sample" : "samples" : is_one ? "event" : "events";
}
