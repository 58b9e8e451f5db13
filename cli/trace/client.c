#include "cli/trace/client.h"

#include "cli/json_pages.h"
#include "libs/base/utf8.h"

const char *trace_gateway(void) {
    return rpc_own_variable(NULL, "KILN_GATEWAY");
}

int connect_to_trace(const struct options *options, struct rpc_client **ret, struct error *err) {
    struct rpc_client_options settings = {.timeout_ms = RPC_NO_TIMEOUT};
    const char *gateway = trace_gateway();
    if (!gateway)
        return rpc_client_new_local(options->dir, "trace", &settings, ret, err);
    struct rpc_url url;
    int r = rpc_url_parse(gateway, &url, err);
    return r < 0 ? error_wrap(err, r, "KILN_GATEWAY")
                 : rpc_client_new_remote(&url, rpc_own_variable, NULL, settings, ret, err);
}

int expect_operands(const struct options *options, size_t min, size_t max, const char *what,
                    struct error *err) {
    size_t count = 0;
    while (options->operands[count])
        count++;
    if (count > max)
        return error_set(err, -EINVAL, "unexpected argument \"%s\"", options->operands[max]);
    return count < min ? error_set(err, -EINVAL, "name %s; see --help", what) : 0;
}

int find_run_operand(const struct options *options, char **ret, struct error *err) {
    *ret = options->operands[0] ?: "latest";
    return expect_operands(options, 0, 1, "a run", err);
}

int parse_labels(const struct flag_list *texts, struct arena *arena, TRACE(Label) ***ret,
                 size_t *ret_count, struct error *err) {
    TRACE(Label) *labels = arena_new_array(arena, texts->count + 1, sizeof(*labels));
    if (!labels || !(*ret = arena_new_array(arena, texts->count + 1, sizeof(void *))))
        return -ENOMEM;
    for (size_t i = 0; i < texts->count; i++) {
        char *value = arena_strdup(arena, texts->items[i]);
        if (!value)
            return -ENOMEM;
        utf8_repair(value);
        *((*ret)[i] = &labels[i]) = (TRACE(Label))TRACE_INIT(LABEL);
        labels[i].key = strsep(&value, "=");
        labels[i].value = value ?: "";
        if (!*labels[i].key)
            return error_set(err, -EINVAL, "--label: \"%s\" is not KEY=VALUE", texts->items[i]);
    }
    *ret_count = texts->count;
    return 0;
}

int read_pages(struct rpc_client *client, stream_starter *start, const ProtobufCMessage *request,
               page_reader *read, void *context, struct error *err) {
    AUTO(rpc_stream) struct rpc_stream *stream = NULL;
    int r = start(client, &stream, err);
    if (r < 0)
        return r;
    /* If this fails, the read tells why. */
    rpc_stream_write(stream, request, NULL);
    for (const ProtobufCMessage *page; r >= 0 && (r = rpc_stream_read(stream, &page, err)) > 0;)
        r = read(context, page, err);
    return r;
}

static int add_json_page(void *pages, const void *page, struct error *err) {
    return json_pages_add(pages, page);
}

int print_pages_to(FILE *out, const struct options *options, stream_starter *start,
                   const ProtobufCMessage *request, page_reader *read, void *context,
                   struct error *err) {
    AUTO(rpc_client) struct rpc_client *client = NULL;
    struct json_pages pages = {.out = out};
    int r = connect_to_trace(options, &client, err)
                ?: read_pages(client, start, request, options->json ? add_json_page : read,
                              options->json ? &pages : context, err);
    if (r == 0 && options->json)
        json_pages_finish(&pages);
    return r;
}

void print_name(const char *name, FILE *out) {
    for (; *name; name++)
        putc_unlocked((unsigned char)*name < ' ' || *name == 0x7f ? '?' : *name, out);
}

const char *unit_of_run(const TRACE(Run) *run) {
    bool is_one = run->total_events + run->total_samples == 1;
    return run->total_samples ? is_one ? "sample" : "samples" : is_one ? "event" : "events";
}

void print_warnings(const TRACE(Run) *run) {
    for (size_t i = 0; i < run->n_warnings; i++) {
        fputs("kiln: warning: ", stderr);
        print_name(run->warnings[i], stderr);
        fputc('\n', stderr);
    }
}
