/* The methods that are about profiles as a whole. */
#include "services/heap/service.h"

#include "libs/base/version.h"
#include "services/heap/storage/sessions.h"

enum {
    DEFAULT_PAGE_PROFILES = 100,
    MAX_PAGE_PROFILES = 500,
};

/* An open profile may be large, so the answer takes a copy of its summary. */
static int copy_summary(const HEAP(Profile) * summary, HEAP(Profile) * *ret) {
    AUTO(buffer) struct buffer packed = {0};
    rpc_message_pack(&summary->base, &packed);
    if (packed.failed)
        return -ENOMEM;
    return rpc_message_unpack(summary->base.descriptor, buffer_span(&packed), NULL,
                              (ProtobufCMessage **)ret);
}

struct listing {
    struct profiles *profiles;
    HEAP(ListProfilesResponse) * response;
    size_t max_count;
    struct time_id *places; /* of the response's profiles */
};

static void listing_cleanup(struct listing *listing) {
    HEAP(ListProfilesResponse) *response = listing->response;
    while (response->n_profiles > 0)
        rpc_message_cleanup(&response->profiles[--response->n_profiles]);
}

static int list_profile(void *context, const struct catalog_entry *entry, struct error *err) {
    struct listing *listing = context;
    HEAP(ListProfilesResponse) *response = listing->response;
    size_t count = response->n_profiles;
    if (count == listing->max_count) {
        response->next_page_token = response->places[count - 1];
        return 1;
    }
    AUTO(profile) struct profile profile = {0};
    int r = profiles_open(listing->profiles, entry->id.text, false, &profile, err);
    if (r != 0)
        return r;
    r = copy_summary(profile.summary, &response->profiles[count]);
    if (r < 0)
        return r;
    listing->places[count] = entry->place;
    response->places[count] = listing->places[count].text;
    response->n_places = response->n_profiles = count + 1;
    return 0;
}

static int list_profiles(struct rpc_call *call, const HEAP(ListProfilesRequest) * request,
                         HEAP(ListProfilesResponse) * response, struct error *err) {
    size_t count = request->page_size < MAX_PAGE_PROFILES ? request->page_size : MAX_PAGE_PROFILES;
    AUTO(listing)
    struct listing listing = {profiles_of(call), response,
                              .max_count = count ?: DEFAULT_PAGE_PROFILES};
    listing.places = rpc_call_allocate(call, listing.max_count, sizeof(*listing.places));
    response->profiles = rpc_call_allocate(call, listing.max_count, sizeof(void *));
    response->places = rpc_call_allocate(call, listing.max_count, sizeof(void *));
    if (!listing.places || !response->profiles || !response->places)
        return -ENOBUFS;
    int r =
        catalog_list(listing.profiles->catalog, request->page_token, list_profile, &listing, err);
    if (r < 0)
        return r;
    return rpc_call_send_last(call, &response->base, err);
}

static int collect(struct rpc_call *call, const HEAP(CollectRequest) * request,
                   HEAP(CollectResponse) * response, struct error *err) {
    AUTO(profile) struct profile profile = {0};
    int r = collector_collect(rpc_call_context(call), request->profile_id, &profile, err);
    response->profile = profile.summary;
    return r ?: rpc_call_send_last(call, &response->base, err);
}

static int delete_profile(struct rpc_call *call, const HEAP(DeleteProfileRequest) * request,
                          HEAP(DeleteProfileResponse) * response, struct error *err) {
    return collector_remove(rpc_call_context(call), request->profile_id, err);
}

static int get_stats(struct rpc_call *call, const HEAP(GetStatsRequest) * request,
                     HEAP(GetStatsResponse) * response, struct error *err) {
    struct profiles *profiles = profiles_of(call);
    AUTO(vector) time_id_list pending = {0};
    int r = sessions_list(profiles->sessions_dir, &pending);
    if (r < 0)
        return r;
    response->version = KILN_VERSION;
    response->backend = (char *)stores_backend_name(&profiles->stores);
    response->max_profile_bytes = profiles->options->retention.max_bytes;
    response->pending_profile_count = pending.count;
#define X(field) response->field = counter_read(&profiles->counters.field);
    HEAP_COUNTERS(X)
#undef X
    struct catalog_totals totals;
    r = catalog_count(profiles->catalog, &totals, err);
    if (r < 0)
        return r;
    response->profile_count = totals.count;
    response->profile_bytes = totals.bytes;
    return 0;
}

struct rpc_service heap_service_bind(struct collector *collector) {
    static const struct kiln_heap_v1_heap_service_handlers handlers = {
        .list_profiles = list_profiles,
        .collect = collect,
        .delete_profile = delete_profile,
        .top = handle_top,
        .diff = handle_diff,
        .watch = handle_watch,
        .export = handle_export,
        .import = handle_import,
        .get_stats = get_stats,
    };
    return kiln_heap_v1_heap_service_bind(&handlers, collector);
}
