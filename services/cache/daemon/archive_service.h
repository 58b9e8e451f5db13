/* kiln.cache.v1.ArchiveService, on top of archive/. */
#pragma once

#include "services/cache/daemon/cache_service.h"

struct rpc_service archive_service_bind(struct cache_service *service);
