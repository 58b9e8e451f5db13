/* The replicas of each service, and how they are doing. A thread for each named source resolves it
 * again and again, and checks its replicas' health. Safe for any thread. */
#pragma once

#include <pthread.h>

#include "libs/base/flags.h"
#include "libs/base/vector.h"
#include "services/gateway/farm/services.h"

struct farm_options {
    /* URLs, each of which may list several with commas. With none at all, the farm is the services
     * of `dir`. */
    struct flag_list urls[SERVICE_COUNT];
    const char *dir;
    int run_fd;
    uint64_t deadline_ns;
    uint64_t resolve_interval_ns;
};

struct replica {
    uint32_t reference_count;
    enum service service;
    char address[300];
    bool is_local;
    bool is_hidden;            /* under the farm's lock: see farm_list */
    struct rpc_client *client; /* NULL for a name that has no address */
    /* By the latest check; see replica_health. */
    pthread_mutex_t lock;
    GATEWAY(Health) health;
    struct error trouble;
};

/* References. AUTO(replicas) releases them. */
struct replicas {
    VECTOR(struct replica *) list;
};
void replicas_cleanup(struct replicas *replicas);
struct replica *replica_retain(struct replica *replica);
void replica_release(struct replica *replica);

/* `ret_trouble` may be NULL. */
GATEWAY(Health) replica_health(struct replica *replica, struct error *ret_trouble);
/* Puts its name before an error of it. Returns `result`. */
int replica_blame(const struct replica *replica, int result, struct error *err);
/* What a call's result says of its server. */
GATEWAY(Health) health_of_result(int result);

struct farm;
/* Returns when each source has been tried once, or after the deadline. */
int farm_new(const struct farm_options *options, struct farm **ret, struct error *err);
void farm_free(struct farm *farm); /* accepts NULL */

const struct farm_options *farm_options(const struct farm *farm);
/* Appends those of a service. A local store or GPU service is there once it has been seen to run.
 */
int farm_list(struct farm *farm, enum service service, struct replicas *replicas);
/* Checks the health of a replica that has a client now, and notes it. `err` may not be NULL. */
int farm_check(const struct farm *farm, struct replica *replica, struct error *err);
/* Before a call: starts a local service that has left, unless that is the store, whose flags
 * only its starter knows. */
int farm_wake(struct farm *farm, const struct replica *replica, struct error *err);
