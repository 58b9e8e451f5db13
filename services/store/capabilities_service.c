#include "services/store/services.h"

struct capability_parts {
    RE(CacheCapabilities) cache;
    RE(ActionCacheUpdateCapabilities) update;
    RE(SemVer) versions[2];
};

static int get_capabilities(struct rpc_call *call, const RE(GetCapabilitiesRequest) *request,
                            RE(ServerCapabilities) *response, struct error *err) {
    static RE(DigestFunction__Value) functions[] = {RE_SHA256};
    static RE(Compressor__Value) compressors[] = {RE_ZSTD};
    struct capability_parts *parts = rpc_call_allocate(call, 1, sizeof(*parts));
    if (!parts)
        return -ENOMEM;
    *parts = (struct capability_parts){
        RE_INIT(CacheCapabilities, CACHE_CAPABILITIES),
        RE_INIT(ActionCacheUpdateCapabilities, ACTION_CACHE_UPDATE_CAPABILITIES),
        {RE_INIT(SemVer, SEM_VER), RE_INIT(SemVer, SEM_VER)},
    };
    RE(CacheCapabilities) *cache = response->cache_capabilities = &parts->cache;
    cache->digest_functions = functions;
    cache->supported_compressors = cache->supported_batch_update_compressors = compressors;
    cache->n_digest_functions = cache->n_supported_compressors = 1;
    cache->n_supported_batch_update_compressors = 1;
    cache->max_batch_total_size_bytes = MAX_BATCH_BYTES;
    cache->symlink_absolute_path_strategy =
        RE_CONSTANT(SYMLINK_ABSOLUTE_PATH_STRATEGY__VALUE__ALLOWED);
    cache->action_cache_update_capabilities = &parts->update;
    parts->update.update_enabled = rpc_call_may_write(call);

    parts->versions[0].major = parts->versions[1].major = 2;
    parts->versions[1].minor = 3;
    response->low_api_version = &parts->versions[0];
    response->high_api_version = &parts->versions[1];
    return 0;
}

struct rpc_service capabilities_service_bind(struct store_services *services) {
    static const struct RE_RPC(capabilities_handlers) handlers = {get_capabilities};
    return RE_RPC(capabilities_bind)(&handlers, services);
}
