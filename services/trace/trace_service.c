/* TraceService, and its methods that are about runs as a whole. */
#include "libs/base/version.h"
#include "services/trace/services.h"

enum {
    DEFAULT_PAGE_RUNS = 100,
    MAX_PAGE_RUNS = 1000,
    MAX_PAGE_BYTES = 1 << 20,
};

static struct runs *runs_of(const struct rpc_call *call) {
    return ((const struct trace_services *)rpc_call_context(call))->runs;
}

int open_view(struct rpc_call *call, const char *run_id, const char *event,
              struct stored_run *ret_run, struct view *ret, struct error *err) {
    int r = runs_open(runs_of(call), run_id, ret_run, err) ?: stored_run_load(ret_run, err);
    *ret = (struct view){ret_run->summary, ret_run->run, .tracks = &ret_run->tracks};
    return r ?: view_choose(ret, event, err);
}

struct listing {
    struct runs *stored;
    const TRACE(ListRunsRequest) *request;
    TRACE(ListRunsResponse) *response;
    size_t max_count;
    size_t bytes;
    struct time_id *places; /* of the runs */
    VECTOR(struct memo_item *) items;
    VECTOR(TRACE(Run) *) runs;
};

static void listing_cleanup(struct listing *listing) {
    VECTOR_EACH (item, &listing->items)
        memo_item_free(*item);
    vector_cleanup(&listing->items);
    vector_cleanup(&listing->runs);
}

static bool has_label(const TRACE(Run) *run, const TRACE(Label) *wanted) {
    for (size_t i = 0; i < run->n_labels; i++)
        if (strcmp(run->labels[i]->key, wanted->key) == 0 &&
            (!*wanted->value || strcmp(run->labels[i]->value, wanted->value) == 0))
            return true;
    return false;
}

static int list_run(void *context, const struct catalog_entry *entry, struct error *err) {
    struct listing *listing = context;
    AUTO(memo_item) struct memo_item *item = NULL;
    int r = runs_get_summary(listing->stored, entry->id.text, &item, err);
    if (r < 0)
        return r;
    TRACE(Run) *run = memo_item_value(item);
    for (size_t i = 0; i < listing->request->n_labels; i++)
        if (!has_label(run, listing->request->labels[i]))
            return 0;
    TRACE(ListRunsResponse) *response = listing->response;
    if (listing->runs.count == listing->max_count || listing->bytes >= MAX_PAGE_BYTES) {
        response->next_page_token = response->places[response->n_places - 1];
        return 1;
    }
    listing->places[response->n_places] = entry->place;
    response->places[response->n_places] = listing->places[response->n_places].text;
    response->n_places++;
    listing->bytes += protobuf_c_message_get_packed_size(&run->base);
    r = vector_push(&listing->items, MOVE(item));
    if (r < 0)
        return r;
    return vector_push(&listing->runs, run);
}

static int list_runs(struct rpc_call *call, const TRACE(ListRunsRequest) *request,
                     TRACE(ListRunsResponse) *response, struct error *err) {
    size_t count = request->page_size < MAX_PAGE_RUNS ? request->page_size : MAX_PAGE_RUNS;
    AUTO(listing)
    struct listing listing = {runs_of(call), request, response,
                              .max_count = count ?: DEFAULT_PAGE_RUNS};
    listing.places = rpc_call_allocate(call, listing.max_count, sizeof(*listing.places));
    response->places = rpc_call_allocate(call, listing.max_count, sizeof(*response->places));
    if (!listing.places || !response->places)
        return -ENOBUFS;
    int r =
        catalog_list(runs_catalog(listing.stored), request->page_token, list_run, &listing, err);
    if (r < 0)
        return r;
    response->runs = listing.runs.items;
    response->n_runs = listing.runs.count;
    return rpc_call_send_last(call, &response->base, err);
}

static int get_run(struct rpc_call *call, const TRACE(GetRunRequest) *request,
                   TRACE(GetRunResponse) *response, struct error *err) {
    AUTO(stored_run) struct stored_run stored;
    int r = runs_open(runs_of(call), request->run_id, &stored, err);
    response->run = (TRACE(Run) *)stored.summary;
    return r ?: rpc_call_send_last(call, &response->base, err);
}

static int delete_run(struct rpc_call *call, const TRACE(DeleteRunRequest) *request,
                      TRACE(DeleteRunResponse) *response, struct error *err) {
    return runs_remove(runs_of(call), request->run_id, err);
}

static int get_stats(struct rpc_call *call, const TRACE(GetStatsRequest) *request,
                     TRACE(GetStatsResponse) *response, struct error *err) {
    struct trace_services *services = rpc_call_context(call);
    response->version = KILN_VERSION;
    response->backend = (char *)stores_backend_name(&services->storage.stores);
    response->max_run_bytes = services->options.retention.max_bytes;
#define X(field) response->field = counter_read(&services->storage.counters.field);
    TRACE_COUNTERS(X)
#undef X
    struct catalog_totals totals;
    int r = catalog_count(runs_catalog(services->runs), &totals, err);
    if (r < 0)
        return r;
    response->run_count = totals.count;
    response->run_bytes = totals.bytes;
    return 0;
}

struct rpc_service trace_service_bind(struct trace_services *services) {
    static const struct kiln_trace_v1_trace_service_handlers handlers = {
        .import = handle_import,
        .list_runs = list_runs,
        .get_run = get_run,
        .delete_run = delete_run,
        .read_run = handle_read_run,
        .top = handle_top,
        .get_call_tree = handle_get_call_tree,
        .get_edges = handle_get_edges,
        .get_timeline = handle_get_timeline,
        .summarize = handle_summarize,
        .read_build = handle_read_build,
        .diff = handle_diff,
        .export = handle_export,
        .get_stats = get_stats,
    };
    return kiln_trace_v1_trace_service_bind(&handlers, services);
}
