#include "cli/trace/client.h"

#include "cli/json_pages.h"
#include "libs/base/mask.h"
#include "libs/base/utf8.h"

int connect_to_trace(const struct options *options, struct rpc_client **ret, struct error *err) {
    return connect_to_service(options, "trace", ret, err);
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
    struct mask mask;
    mask_init(&mask, environ);
    for (size_t i = 0; i < texts->count; i++) {
        char *value = arena_strdup(arena, texts->items[i]);
        if (!value)
            return -ENOMEM;
        utf8_repair(value);
        *((*ret)[i] = &labels[i]) = (TRACE(Label))TRACE_INIT(LABEL);
        labels[i].key = strsep(&value, "=");
        labels[i].value = value ?: "";
        mask_in_place(&mask, NULL, labels[i].key);
        mask_in_place(&mask, labels[i].key, labels[i].value);
        if (!*labels[i].key)
            return error_set(err, -EINVAL, "--label: \"%s\" is not KEY=VALUE", texts->items[i]);
    }
    *ret_count = texts->count;
    return 0;
}

int print_pages_to(FILE *out, const struct options *options, stream_starter *start,
                   const ProtobufCMessage *request, page_reader *read, void *context,
                   struct error *err) {
    AUTO(rpc_client) struct rpc_client *client = NULL;
    struct json_pages pages = {.out = out};
    int r = connect_to_trace(options, &client, err)
                ?: read_pages(client, start, request, options->json ? read_json_page : read,
                              options->json ? &pages : context, err);
    if (r == 0 && options->json)
        json_pages_finish(&pages);
    return r;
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
