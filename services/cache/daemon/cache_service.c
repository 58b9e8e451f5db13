#include "services/cache/daemon/cache_service.h"

#include "kiln/cache/v1/cache.rpc.h"
#include "libs/base/clock.h"
#include "libs/base/utf8.h"
#include "libs/base/version.h"
#include "services/cache/daemon/archive/archives.h"
#include "services/cache/daemon/explain/why.h"
#include "services/cache/daemon/remote/remotes.h"

enum {
    DEFAULT_FLUSH_MS = 600000,
};

/* All that a GetStatsResponse points to. */
struct stats_parts {
    Kiln__Cache__V1__PhaseProfile profile;
    Kiln__Cache__V1__UncachedRuns rows[REASON_COUNT];
    Kiln__Cache__V1__UncachedRuns *row_list[REASON_COUNT];
    struct remote_row remote_rows[MAX_REMOTES];
    Kiln__Cache__V1__Remote remotes[MAX_REMOTES];
    Kiln__Cache__V1__Remote *remote_list[MAX_REMOTES];
};

static void add_uncached(const struct tally *tally, struct stats_parts *parts,
                         Kiln__Cache__V1__GetStatsResponse *response) {
    response->uncached = parts->row_list;
    for (int reason = REASON_NONE + 1; reason < REASON_COUNT; reason++) {
        Kiln__Cache__V1__UncachedRuns *row = &parts->rows[reason];
        kiln__cache__v1__uncached_runs__init(row);
        row->reason = (char *)reason_name(reason);
        row->description = (char *)reason_description(reason);
        row->count = tally->uncached[reason];
        response->uncached[response->n_uncached++] = row;
        response->uncached_count += row->count;
    }
}

static void add_remotes(struct remotes *remotes, struct stats_parts *parts,
                        Kiln__Cache__V1__GetStatsResponse *response) {
    response->remotes = parts->remote_list;
    response->n_remotes = remotes_list(remotes, parts->remote_rows);
    for (size_t i = 0; i < response->n_remotes; i++) {
        Kiln__Cache__V1__Remote *row = response->remotes[i] = &parts->remotes[i];
        kiln__cache__v1__remote__init(row);
        utf8_repair(parts->remote_rows[i].status.url);
        utf8_repair(parts->remote_rows[i].status.trouble.message);
        row->url = parts->remote_rows[i].status.url;
        row->is_away = parts->remote_rows[i].status.is_away;
        row->trouble = parts->remote_rows[i].status.trouble.message;
        row->pending_count = parts->remote_rows[i].pending_count;
    }
}

/* Each answer accounts for the commands that have ended before the call. */
static struct cache_service *settled_service(struct rpc_call *call) {
    struct cache_service *service = rpc_call_context(call);
    launcher_server_settle(service->launchers);
    return service;
}

static int get_stats(struct rpc_call *call, const Kiln__Cache__V1__GetStatsRequest *request,
                     Kiln__Cache__V1__GetStatsResponse *response, struct error *err) {
    struct cache_service *service = settled_service(call);
    struct stats_parts *parts = rpc_call_allocate(call, 1, sizeof(*parts));
    if (!parts)
        return -ENOMEM;
    struct store_usage usage;
    int r = cache_measure(service->cache, &usage, err);
    if (r < 0)
        return r;
    response->size_bytes = store_usage_bytes(&usage);
    response->spare_bytes = usage.spares.bytes;
    response->max_size_bytes = service->options.max_size_bytes;
    response->version = KILN_VERSION;
    response->command_count = usage.commands.file_count;
    response->artifact_count = usage.artifacts.file_count;

    struct tally tally = counters_read(cache_counters(service->cache));
    response->phase_profile = &parts->profile;
    kiln__cache__v1__phase_profile__init(response->phase_profile);
#define X(field) response->phase_profile->field = tally.field;
    PHASE_COUNTERS(X)
#undef X
#define X(field) response->field = tally.field;
    OTHER_COUNTERS(X)
#undef X
    add_uncached(&tally, parts, response);
    add_remotes(cache_remotes(service->cache), parts, response);
    return 0;
}

static int zero_stats(struct rpc_call *call, const Kiln__Cache__V1__ZeroStatsRequest *request,
                      Kiln__Cache__V1__ZeroStatsResponse *response, struct error *err) {
    struct cache_service *service = settled_service(call);
    counters_zero(cache_counters(service->cache));
    miss_log_clear(cache_misses(service->cache));
    use_log_clear(&cache_archives(service->cache)->uses);
    return 0;
}

static int clear(struct rpc_call *call, const Kiln__Cache__V1__ClearRequest *request,
                 Kiln__Cache__V1__ClearResponse *response, struct error *err) {
    struct cache_service *service = settled_service(call);
    struct store_usage removed;
    int r = cache_clear(service->cache, &removed, err);
    response->removed_bytes = store_usage_bytes(&removed);
    response->removed_command_count = removed.commands.file_count;
    return r;
}

static int why(struct rpc_call *call, const Kiln__Cache__V1__WhyRequest *request,
               Kiln__Cache__V1__WhyResponse *response, struct error *err) {
    struct cache_service *service = settled_service(call);
    return why_answer(call, cache_misses(service->cache), request, response);
}

static int verify(struct rpc_call *call, const Kiln__Cache__V1__VerifyRequest *request,
                  Kiln__Cache__V1__VerifyResponse *response, struct error *err) {
    struct cache_service *service = settled_service(call);
    struct verify_report report;
    int r = cache_verify(service->cache, &report, err);
    response->checked_file_count = report.checked.file_count;
    response->checked_bytes = report.checked.bytes;
    response->damaged_file_count = report.damaged.file_count;
    response->damaged_bytes = report.damaged.bytes;
    return r;
}

static int flush(struct rpc_call *call, const Kiln__Cache__V1__FlushRequest *request,
                 Kiln__Cache__V1__FlushResponse *response, struct error *err) {
    struct cache_service *service = settled_service(call);
    struct flush_report *report = rpc_call_allocate(call, 1, sizeof(*report));
    if (!report)
        return -ENOMEM;
    report->start_ns = clock_monotonic_ns();
    int64_t end_ns = report->start_ns + (request->timeout_ms ?: DEFAULT_FLUSH_MS) * NS_PER_MS;
    /* In short steps, so that neither a client that has gone nor a shutdown waits for it. */
    do {
        int64_t step_end_ns = clock_monotonic_ns() + NS_PER_SECOND;
        remotes_flush(cache_remotes(service->cache), step_end_ns < end_ns ? step_end_ns : end_ns,
                      report);
    } while (report->is_under_way && clock_monotonic_ns() < end_ns &&
             rpc_call_wait(call, 0, NULL) == 0);
    utf8_repair(report->trouble.message);
    response->pending_count = report->pending_count;
    response->failed_count = report->failed_count;
    response->trouble =
        report->pending_count || report->failed_count ? report->trouble.message : "";
    return 0;
}

struct rpc_service cache_service_bind(struct cache_service *service) {
    static const struct kiln_cache_v1_cache_service_handlers handlers = {
        .get_stats = get_stats,
        .zero_stats = zero_stats,
        .clear = clear,
        .why = why,
        .verify = verify,
        .flush = flush,
    };
    return kiln_cache_v1_cache_service_bind(&handlers, service);
}
