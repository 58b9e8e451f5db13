/* kiln.cache.v1.CacheService, on top of the core. */
#pragma once

#include "libs/rpc/method.h"
#include "services/cache/daemon/launcher_server.h"

struct cache_service {
    struct cache_options options;
    struct cache *cache;
    struct launcher_server *launchers;
};

struct rpc_service cache_service_bind(struct cache_service *service);
