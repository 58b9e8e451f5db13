/* The methods that are about profiles as a whole. */
#include "services/heap/service.h"

#include "libs/base/version.h"
#include "services/heap/storage/sessions.h"

enum {
    DEFAULT_PAGE_PROFILES = 100,
    MAX_PAGE_PROFILES = 500,
};

/* An open profile may be large, so the answer takes a copy of its summary. */
static int keep_summary(const HEAP(Profile) * summary, HEAP(ListProfilesResponse) * response) {
    AUTO(buffer) struct buffer packed = {0};
    rpc_message_pack(&summary->base, &packed);
    int r =
        packed.failed
            ? -ENOMEM
            : rpc_message_unpack(summary->base.descriptor, buffer_span(&packed), NULL,
                                 (ProtobufCMessage **)&response->profiles[response->n_profiles]);
    response->n_profiles += r == 0;
    return r;
}

static int list_profiles(struct rpc_call *call, const HEAP(ListProfilesRequest) * request,
                         HEAP(ListProfilesResponse) * response, struct error *err) {
    size_t most = request->page_size < MAX_PAGE_PROFILES
                      ? request->page_size ?: DEFAULT_PAGE_PROFILES
                      : MAX_PAGE_PROFILES;
    if (*request->page_token && !time_id_is_valid(request->page_token))
        return error_set(err, -EINVAL, "the page token is none that ListProfiles gave");
    AUTO(vector) placed_id_list ids = {0};
    response->profiles = rpc_call_allocate(call, most, sizeof(void *));
    response->places = rpc_call_allocate(call, most, sizeof(void *));
    if (!response->profiles || !response->places)
        return -ENOBUFS;
    int r = profiles_list(profiles_of(call), &ids, err);
    for (size_t i = order_find_page(&ids, request->page_token); i < ids.count && r == 0; i++) {
        if (response->n_profiles == most) {
            response->next_page_token = response->places[most - 1];
            break;
        }
        response->places[response->n_profiles] = ids.items[i].place.text;
        /* One that has just gone, is damaged or is of a later version must not hide the others. */
        AUTO(profile) struct profile profile = {0};
        struct error own = {0};
        r = profiles_open(profiles_of(call), ids.items[i].id.text, false, &profile, &own);
        r = r == 0 ? keep_summary(profile.summary, response)
            : r == -ENOENT || r == -EBADMSG || r == -EBADFD ? 0
                                                            : error_set(err, r, "%s", own.message);
    }
    response->n_places = response->n_profiles;
    r = r ?: rpc_call_send_last(call, &response->base, err);
    while (response->n_profiles > 0)
        rpc_message_cleanup(&response->profiles[--response->n_profiles]);
    return r;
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
    response->version = KILN_VERSION;
    response->backend = profiles->options->bucket.url ? "s3" : "disk";
    response->max_profile_bytes = profiles->options->retention.max_bytes;
    response->pending_profile_count = pending.count;
#define X(field) response->field = counter_read(&profiles->counters.field);
    HEAP_COUNTERS(X)
#undef X
    struct census census = {0};
    r = r ?: profiles_count(profiles, &census, err);
    response->profile_count = census.count;
    response->profile_bytes = census.bytes;
    return r;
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
