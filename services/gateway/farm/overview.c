#include "services/gateway/farm/overview.h"

#include "libs/base/lock.h"
#include "libs/base/parallel.h"
#include "services/gateway/farm/figures.h"
#include "services/gateway/farm/inquiry.h"

enum {
    MAX_ASKERS = 256,
};

struct overview {
    uint32_t reference_count;
    int64_t finished_ns;
    struct arena arena;
    struct replicas replicas;
    struct inquiry *inquiries; /* one for each */
    bool has_listed_bucket;
    GATEWAY(Overview) message;
    GATEWAY(Stats) totals;
    GATEWAY(Visitors) visitors;
};

typedef VECTOR(const ProtobufCMessage *) message_list;

GATEWAY(Overview) * overview_message(struct overview *overview) {
    return &overview->message;
}

void overview_free(struct overview *overview) {
    if (!overview || __atomic_sub_fetch(&overview->reference_count, 1, __ATOMIC_ACQ_REL) > 0)
        return;
    for (size_t i = 0; overview->inquiries && i < overview->replicas.list.count; i++)
        inquiry_cleanup(&overview->inquiries[i]);
    replicas_cleanup(&overview->replicas);
    arena_cleanup(&overview->arena);
    free(overview);
}

static int add_up_service(struct overview *overview, enum service service) {
    AUTO(vector) message_list parts = {0};
    for (size_t i = 0; i < overview->message.n_instances; i++) {
        GATEWAY(Stats) *stats = overview->message.instances[i]->stats;
        if (stats && *stats_slot(stats, service) &&
            vector_push(&parts, *stats_slot(stats, service)) < 0)
            return -ENOMEM;
    }
    ProtobufCMessage *sum = figures_add_up(&overview->arena, parts.items, parts.count);
    *stats_slot(&overview->totals, service) = sum;
    return sum || !parts.count ? 0 : -ENOMEM;
}

static const char *host_of(const Kiln__Trace__V1__Run *run) {
    for (size_t i = 0; i < run->n_labels; i++)
        if (strcmp(run->labels[i]->key, "host") == 0)
            return run->labels[i]->value;
    return "";
}

static bool has_cache_of(const struct overview *overview, const char *host) {
    for (size_t i = 0; i < overview->message.n_instances; i++) {
        const GATEWAY(Instance) *instance = overview->message.instances[i];
        if (instance->stats && instance->stats->cache && strcmp(instance->server->host, host) == 0)
            return true;
    }
    return false;
}

static int compare_builds(const void *first, const void *second) {
    const Kiln__Trace__V1__Run *a = *(void *const *)first, *b = *(void *const *)second;
    return strcmp(host_of(a), host_of(b)) ?: strcmp(a->id, b->id);
}

/* Leaves each build's phase profile in `profiles`. */
static int count_visitors(struct overview *overview, message_list *profiles) {
    GATEWAY(Visitors) *visitors = &overview->visitors;
    AUTO(vector) VECTOR(const Kiln__Trace__V1__Run *) builds = {0};
    for (size_t i = 0; i < overview->message.n_instances; i++) {
        visitors->is_partial |= overview->inquiries[i].lacks_builds;
        VECTOR_EACH (run, &overview->inquiries[i].builds)
            if (!has_cache_of(overview, host_of(*run)) && vector_push(&builds, *run) < 0)
                return -ENOMEM;
    }
    vector_sort(&builds, compare_builds);
    VECTOR_EACH (run, &builds) {
        if (run > builds.items && compare_builds(run - 1, run) == 0)
            continue;
        const Kiln__Trace__V1__Build *build = (*run)->build;
        visitors->machine_count +=
            run == builds.items || strcmp(host_of(run[-1]), host_of(*run)) != 0;
        visitors->build_count++;
        visitors->uncached_count += build->uncached_count;
        visitors->time_saved_ns += build->time_saved_ns;
        if (build->phase_profile && vector_push(profiles, &build->phase_profile->base) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* A build's report leaves out the queries too. */
static uint64_t count_uncached(const Kiln__Cache__V1__GetStatsResponse *cache) {
    uint64_t count = 0;
    for (size_t i = 0; i < cache->n_uncached; i++)
        count += strcmp(cache->uncached[i]->reason, "no_source") ? cache->uncached[i]->count : 0;
    return count;
}

static int add_up(struct overview *overview) {
    static const Kiln__Cache__V1__PhaseProfile nothing = KILN__CACHE__V1__PHASE_PROFILE__INIT;
    AUTO(vector) message_list profiles = {0};
    int r = vector_push(&profiles, &nothing.base) ?: count_visitors(overview, &profiles);
    for (enum service service = 0; service < SERVICE_COUNT && r == 0; service++)
        r = add_up_service(overview, service);
    GATEWAY(Visitors) *visitors = &overview->visitors;
    if (r < 0 || !(visitors->phase_profile =
                       (void *)figures_add_up(&overview->arena, profiles.items, profiles.count)))
        return -ENOMEM;
    const Kiln__Cache__V1__GetStatsResponse *cache = overview->totals.cache;
    const ProtobufCMessage *both[] = {&visitors->phase_profile->base,
                                      cache && cache->phase_profile ? &cache->phase_profile->base
                                                                    : &nothing.base};
    GATEWAY(Overview) *message = &overview->message;
    if (!(message->phase_profile =
              (void *)figures_add_up(&overview->arena, both, ARRAY_SIZE(both))))
        return -ENOMEM;
    message->time_saved_ns = visitors->time_saved_ns + (cache ? cache->time_saved_ns : 0);
    message->uncached_count = visitors->uncached_count + (cache ? count_uncached(cache) : 0);
    uint64_t hit_count = message->phase_profile->hit_count;
    uint64_t count = hit_count + message->phase_profile->miss_count + message->uncached_count;
    message->hit_rate = count ? (double)hit_count / (double)count : 0;
    return 0;
}

static int run_inquiry(void *context, size_t index, struct error *err) {
    inquiry_run(&((struct overview *)context)->inquiries[index]);
    return 0;
}

static int ask_farm(struct farm *farm, struct overview *overview) {
    int64_t deadline_ns = clock_monotonic_ns() + (int64_t)farm_options(farm)->deadline_ns;
    for (enum service service = 0; service < SERVICE_COUNT; service++)
        if (farm_list(farm, service, &overview->replicas) < 0)
            return -ENOMEM;
    size_t count = overview->replicas.list.count;
    GATEWAY(Overview) *message = &overview->message;
    message->unix_ns = clock_read_ns(CLOCK_REALTIME);
    message->totals = &overview->totals;
    message->visitors = &overview->visitors;
    message->instances = arena_new_array(&overview->arena, count + 1, sizeof(void *));
    overview->inquiries = arena_new_array(&overview->arena, count + 1, sizeof(struct inquiry));
    if (!message->instances || !overview->inquiries)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++) {
        overview->inquiries[i] =
            (struct inquiry){farm, overview->replicas.list.items[i], deadline_ns,
                             .has_listed_bucket = &overview->has_listed_bucket};
        message->instances[message->n_instances++] = &overview->inquiries[i].instance;
    }
    return parallel_for(count, MAX_ASKERS, run_inquiry, overview, NULL) ?: add_up(overview);
}

static struct overview *overview_new(struct farm *farm) {
    AUTO(overview) struct overview *overview = malloc(sizeof(*overview));
    if (!overview)
        return NULL;
    *overview =
        (struct overview){1, .message = GATEWAY_INIT(OVERVIEW), .totals = GATEWAY_INIT(STATS),
                          .visitors = GATEWAY_INIT(VISITORS)};
    if (ask_farm(farm, overview) < 0)
        return NULL;
    overview->finished_ns = clock_monotonic_ns();
    return MOVE(overview);
}

int overviews_get(struct overviews *overviews, int64_t max_age_ns, struct overview **ret) {
    int64_t since_ns = clock_monotonic_ns() - max_age_ns;
    HOLD(&overviews->lock);
    while (!overviews->latest || overviews->latest->finished_ns < since_ns) {
        if (MOVE_LEAVING(overviews->is_asking, true)) {
            pthread_cond_wait(&overviews->finished, &overviews->lock);
            continue;
        }
        pthread_mutex_unlock(&overviews->lock);
        struct overview *fresh = overview_new(overviews->farm);
        pthread_mutex_lock(&overviews->lock);
        overviews->is_asking = false;
        pthread_cond_broadcast(&overviews->finished);
        if (!fresh)
            return -ENOMEM;
        overview_free(MOVE_LEAVING(overviews->latest, fresh));
    }
    __atomic_add_fetch(&overviews->latest->reference_count, 1, __ATOMIC_RELAXED);
    *ret = overviews->latest;
    return 0;
}

void overviews_cleanup(struct overviews *overviews) {
    overview_free(MOVE(overviews->latest));
}
