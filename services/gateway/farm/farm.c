#include "services/gateway/farm/farm.h"

#include <netdb.h>

#include "grpc/health/v1/health.rpc.h"
#include "libs/base/lock.h"
#include "libs/base/log.h"
#include "libs/base/parallel.h"
#include "libs/base/text.h"
#include "libs/local/local.h"
#include "libs/rpc/url.h"

enum {
    MAX_REPLICAS = 1024, /* of one name */
    MAX_CHECKERS = 64,
    /* What a viewer that has stopped reading costs, beside the message that it stopped at. */
    WINDOW_BYTES = 64 << 10,
};

/* One URL. */
struct source {
    struct source *next;
    struct farm *farm;
    enum service service;
    struct rpc_url url;
    char host[280];
    const char *port; /* NULL for a local service */
    bool has_thread;
    pthread_t thread;
    /* Under the farm's lock. Only its thread changes them. */
    bool was_tried;
    struct replicas replicas;
};

struct farm {
    struct farm_options options;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool is_stopping;
    struct source *sources;
};

static const struct rpc_client_options client_options = {
    .timeout_ms = RPC_NO_TIMEOUT, .window_bytes = WINDOW_BYTES, .pings = true};

struct replica *replica_retain(struct replica *replica) {
    __atomic_add_fetch(&replica->reference_count, 1, __ATOMIC_RELAXED);
    return replica;
}

void replica_release(struct replica *replica) {
    if (!replica || __atomic_sub_fetch(&replica->reference_count, 1, __ATOMIC_ACQ_REL) > 0)
        return;
    rpc_client_free(replica->client);
    free(replica);
}

void replicas_cleanup(struct replicas *replicas) {
    VECTOR_EACH (replica, &replicas->list)
        replica_release(*replica);
    vector_cleanup(&replicas->list);
    *replicas = (struct replicas){0};
}

GATEWAY(Health) replica_health(struct replica *replica, struct error *ret_trouble) {
    HOLD(&replica->lock);
    if (ret_trouble)
        *ret_trouble = replica->trouble;
    return replica->health;
}

GATEWAY(Health) health_of_result(int result) {
    return result >= 0 ? HEALTH(UP) : result == -ETIMEDOUT ? HEALTH(SLOW) : HEALTH(DOWN);
}

int replica_blame(const struct replica *replica, int result, struct error *err) {
    return error_wrap(err, result, "kiln-%s at %s", service_name(replica->service),
                      replica->address);
}

static void note_health(struct replica *replica, int result, const struct error *err) {
    HOLD(&replica->lock);
    GATEWAY(Health) health = health_of_result(result);
    snprintf(replica->trouble.message, sizeof(replica->trouble.message), "%s",
             result < 0 ? error_text(err, result) : "");
    if (MOVE_LEAVING(replica->health, health) != health)
        log_write(result < 0 ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO, "kiln-%s at %s: %s",
                  service_name(replica->service), replica->address,
                  result < 0 ? replica->trouble.message : "it answers again");
}

static struct replica *find_replica(const struct replicas *replicas, enum service service,
                                    const char *address) {
    VECTOR_EACH (replica, &replicas->list)
        if ((*replica)->service == service && strcmp((*replica)->address, address) == 0)
            return *replica;
    return NULL;
}

/* Appends the one that the source has of that address, or else a new one with no client. */
static struct replica *add_replica(const struct source *source, const char *address,
                                   struct replicas *replicas) {
    struct replica *replica = find_replica(&source->replicas, source->service, address);
    if (!vector_reserve(&replicas->list, 1))
        return NULL;
    if (!replica && (replica = malloc(sizeof(*replica)))) {
        *replica = (struct replica){
            .service = source->service, .lock = PTHREAD_MUTEX_INITIALIZER, .health = HEALTH(UP)};
        snprintf(replica->address, sizeof(replica->address), "%s", address);
    }
    if (replica)
        replicas->list.items[replicas->list.count++] = replica_retain(replica);
    return replica;
}

static int connect_replica(const struct source *source, const char *address,
                           struct rpc_client **ret, struct error *err) {
    struct rpc_url url = source->url;
    snprintf(url.address, sizeof(url.address), "%s", address);
    struct rpc_client_options options = client_options;
    options.server_name = url.uses_tls ? source->host : NULL;
    return rpc_client_new_remote(&url, rpc_own_variable, NULL, options, ret, err);
}

static int add_address(const struct source *source, const struct addrinfo *entry,
                       struct replicas *replicas, struct error *err) {
    char host[64], address[80];
    if (getnameinfo(entry->ai_addr, entry->ai_addrlen, host, sizeof(host), NULL, 0, NI_NUMERICHOST))
        return 0;
    snprintf(address, sizeof(address), entry->ai_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host,
             source->port);
    if (find_replica(replicas, source->service, address) || replicas->list.count == MAX_REPLICAS)
        return 0;
    struct replica *replica = add_replica(source, address, replicas);
    return !replica          ? -ENOMEM
           : replica->client ? 0
                             : connect_replica(source, address, &replica->client, err);
}

static int resolve(const struct source *source, struct replicas *replicas, struct error *err) {
    struct addrinfo *found;
    int status =
        getaddrinfo(source->host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (status != 0)
        return error_set(err, status == EAI_AGAIN ? -EAGAIN : -ENOENT,
                         "its name has no address: %s", gai_strerror(status));
    /* A replica that has an address of each kind must count once. */
    int family = AF_INET6;
    for (const struct addrinfo *entry = found; entry; entry = entry->ai_next)
        family = entry->ai_family == AF_INET ? AF_INET : family;
    int r = 0;
    for (const struct addrinfo *entry = found; entry && r == 0; entry = entry->ai_next)
        r = entry->ai_family == family ? add_address(source, entry, replicas, err) : 0;
    freeaddrinfo(found);
    return r;
}

static int compare_replicas(const void *a, const void *b) {
    return strverscmp((*(struct replica *const *)a)->address,
                      (*(struct replica *const *)b)->address);
}

static void refresh(struct source *source) {
    AUTO(replicas) struct replicas fresh = {0};
    struct error err = {0};
    int r = resolve(source, &fresh, &err);
    /* When the name server is away, the replicas are most likely where they were. */
    if (r == -EAGAIN && source->replicas.list.count)
        return;
    if (r < 0) {
        replicas_cleanup(&fresh);
        char name[sizeof(source->url.address) + 8];
        snprintf(name, sizeof(name), "grpc%s://%s", source->url.uses_tls ? "s" : "",
                 source->url.address);
        struct replica *stand_in = add_replica(source, name, &fresh);
        if (stand_in)
            note_health(stand_in, r, &err);
    }
    vector_sort(&fresh.list, compare_replicas);
    HOLD(&source->farm->lock);
    fresh = MOVE_LEAVING(source->replicas, fresh);
    source->was_tried = true;
    pthread_cond_broadcast(&source->farm->changed);
}

int farm_check(const struct farm *farm, struct replica *replica, struct error *err) {
    struct rpc_client client = *replica->client;
    client.timeout_ms = (uint32_t)(farm->options.deadline_ns / NS_PER_MS);
    AUTO(rpc_message) Grpc__Health__V1__HealthCheckResponse *response = NULL;
    Grpc__Health__V1__HealthCheckRequest request = GRPC__HEALTH__V1__HEALTH_CHECK_REQUEST__INIT;
    request.service = (char *)service_api(replica->service).name;
    int r = grpc_health_v1_health_check(&client, &request, &response, err);
    if (r == -ETIMEDOUT)
        error_set(err, r, "no answer within %s", quantity_of_ns(farm->options.deadline_ns).text);
    if (response &&
        response->status != GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__SERVING_STATUS__SERVING)
        r = error_set(err, -EAGAIN, "it is shutting down");
    note_health(replica, r, err);
    return r;
}

static int check(void *context, size_t index, struct error *unused) {
    const struct source *source = context;
    struct replica *replica = source->replicas.list.items[index];
    /* One that has left is started by the next call. */
    if (replica->is_local &&
        !local_is_running(source->farm->options.dir, service_name(replica->service)))
        note_health(replica, 0, NULL);
    else if (replica->client)
        farm_check(source->farm, replica, &(struct error){0});
    return 0;
}

static bool pause_until(struct farm *farm, int64_t deadline_ns) {
    HOLD(&farm->lock);
    while (!farm->is_stopping && condition_wait_until(&farm->changed, &farm->lock, deadline_ns))
        continue;
    return !farm->is_stopping;
}

static void *watch(void *context) {
    struct source *source = context;
    do {
        if (source->port)
            refresh(source);
        parallel_for(source->replicas.list.count, MAX_CHECKERS, check, source, NULL);
    } while (pause_until(source->farm, clock_monotonic_ns() +
                                           (int64_t)source->farm->options.resolve_interval_ns));
    return NULL;
}

static int start_watching(struct source *source) {
    int r = -pthread_create(&source->thread, NULL, watch, source);
    source->has_thread = r == 0;
    return r;
}

static struct source *add_source(struct farm *farm, enum service service) {
    struct source **end = &farm->sources;
    while (*end)
        end = &(*end)->next;
    if ((*end = malloc(sizeof(**end))))
        **end = (struct source){.farm = farm, .service = service};
    return *end;
}

static int add_url(struct farm *farm, enum service service, const char *text, struct error *err) {
    struct source *source = add_source(farm, service);
    int r = source ? rpc_url_parse(text, &source->url, err) : -ENOMEM;
    if (r < 0)
        return r;
    const char *address = source->url.address;
    source->port = strrchr(address, ':') + 1;
    int brackets = *address == '[';
    snprintf(source->host, sizeof(source->host), "%.*s",
             (int)(source->port - 1 - address) - 2 * brackets, address + brackets);
    /* Wrong certificates or tokens are for the operator to hear of now. */
    AUTO(rpc_client) struct rpc_client *trial = NULL;
    r = connect_replica(source, address, &trial, err);
    return r ?: start_watching(source);
}

static int add_urls(struct farm *farm, enum service service, struct error *err) {
    int r = 0;
    VECTOR_EACH (list, &farm->options.urls[service]) {
        AUTO(memory) char *copy = strdup(*list);
        for (char *rest = copy, *url; r == 0 && (url = strsep(&rest, ", "));)
            r = *url ? add_url(farm, service, url, err) : 0;
    }
    return r < 0 ? error_wrap(err, r, "--%s-at", service_name(service)) : 0;
}

static int add_local(struct farm *farm, enum service service, struct error *err) {
    struct source *source = add_source(farm, service);
    struct replicas replicas = {0};
    struct replica *replica = source ? add_replica(source, "local", &replicas) : NULL;
    if (!replica)
        return -ENOMEM;
    source->replicas = replicas;
    source->was_tried = replica->is_local = true;
    replica->is_hidden = (service == SERVICE_STORE || service == SERVICE_GPU) &&
                         !local_is_running(farm->options.dir, service_name(service));
    char address[sizeof(struct local_path) + sizeof("unix:")];
    snprintf(address, sizeof(address), "unix:%s",
             local_path_of(farm->options.run_fd, service_name(service), ".sock").text);
    return rpc_client_new(address, &client_options, &replica->client, err)
               ?: start_watching(source);
}

static void await_sources(struct farm *farm) {
    int64_t deadline_ns = clock_monotonic_ns() + (int64_t)farm->options.deadline_ns;
    HOLD(&farm->lock);
    for (const struct source *source = farm->sources; source; source = source->next)
        while (!source->was_tried && condition_wait_until(&farm->changed, &farm->lock, deadline_ns))
            continue;
}

int farm_new(const struct farm_options *options, struct farm **ret, struct error *err) {
    struct farm *farm = malloc(sizeof(*farm));
    if (!farm)
        return -ENOMEM;
    *farm = (struct farm){*options, PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    int r = 0;
    for (enum service service = 0; service < SERVICE_COUNT && r == 0; service++)
        r = add_urls(farm, service, err);
    bool is_local = !farm->sources;
    for (enum service service = 0; service < SERVICE_COUNT && r == 0 && is_local; service++)
        r = add_local(farm, service, err);
    if (r < 0) {
        farm_free(farm);
        return r;
    }
    await_sources(farm);
    *ret = farm;
    return 0;
}

void farm_free(struct farm *farm) {
    if (!farm)
        return;
    {
        HOLD(&farm->lock);
        farm->is_stopping = true;
        pthread_cond_broadcast(&farm->changed);
    }
    while (farm->sources) {
        struct source *source = MOVE_LEAVING(farm->sources, farm->sources->next);
        if (source->has_thread)
            pthread_join(source->thread, NULL);
        replicas_cleanup(&source->replicas);
        free(source);
    }
    free(farm);
}

const struct farm_options *farm_options(const struct farm *farm) {
    return &farm->options;
}

int farm_list(struct farm *farm, enum service service, struct replicas *replicas) {
    HOLD(&farm->lock);
    for (const struct source *source = farm->sources; source; source = source->next) {
        VECTOR_EACH (each, &source->replicas.list) {
            struct replica *replica = *each;
            if (source->service != service || find_replica(replicas, service, replica->address))
                continue;
            if (replica->is_hidden && !local_is_running(farm->options.dir, service_name(service)))
                continue;
            replica->is_hidden = false;
            if (!vector_reserve(&replicas->list, 1))
                return -ENOMEM;
            replicas->list.items[replicas->list.count++] = replica_retain(replica);
        }
    }
    return 0;
}

int farm_wake(struct farm *farm, const struct replica *replica, struct error *err) {
    const char *dir = farm->options.dir, *name = service_name(replica->service);
    if (!replica->is_local || local_is_running(dir, name))
        return 0;
    if (replica->service == SERVICE_STORE)
        return error_set(err, -EAGAIN, "it has stopped; `kiln up` starts it again");
    return local_start(dir, name, err) < 0 ? -EAGAIN : 0;
}
