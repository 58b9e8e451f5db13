#include <string.h>

#include "libs/base/clock.h"
#include "libs/base/log.h"
#include "libs/rpc/program.h"
#include "services/cache/action/layout.h"
#include "services/cache/daemon/archive_service.h"
#include "services/cache/daemon/cache_service.h"
#include "services/cache/daemon/processor.h"
#include "services/cache/daemon/remote/remotes.h"

/* After SIGTERM. `kiln down` waits for the uploads before it sends that. */
#define LAST_FLUSH_NS (10 * NS_PER_SECOND)

static int start(void *context, const struct rpc_host *host, struct error *err) {
    struct cache_service *service = context;
    service->options.dir = host->dir;
    service->options.processor = processor_identity();
    int r = cache_open(&service->options, &service->cache, err);
    if (r < 0)
        return r;
    r = launcher_server_start(service->cache, host->run_fd, &service->launchers, err);
    if (r < 0)
        return r;
    r = rpc_server_add(host->server, cache_service_bind(service), err);
    if (r < 0)
        return r;
    return rpc_server_add(host->server, archive_service_bind(service), err);
}

static bool tick(void *context) {
    struct cache_service *service = context;
    int r = cache_save_counters(service->cache);
    if (r < 0)
        log_warning("cannot save the statistics: %s", strerror(-r));
    return launcher_server_tick(service->launchers) ||
           remotes_are_busy(cache_remotes(service->cache));
}

static void stop(void *context) {
    struct cache_service *service = context;
    launcher_server_free(service->launchers);
    struct flush_report report = {0};
    if (service->cache)
        remotes_flush(cache_remotes(service->cache), clock_monotonic_ns() + LAST_FLUSH_NS, &report);
    if (report.pending_count > 0)
        log_warning("leaving with entries not uploaded: %s", report.trouble.message);
    cache_free(service->cache);
}

int main(int argc, char **argv) {
    struct cache_service service = {
        .options = {.max_size_bytes = UINT64_C(10) << 30, .cold_seconds = 24 * 3600},
    };
    const struct flag flags[] = {
        {"max-size", FLAG_SIZE, &service.options.max_size_bytes, "SIZE",
         "Evict the least recently used files above this size; 0 for no limit. Default: 10G."},
        {"cold-seconds", FLAG_NUMBER, &service.options.cold_seconds, "N",
         "Compress files that have not been used for so long; 0 for never. Default: 86400."},
        {0},
    };
    struct rpc_program program = {
        .name = CACHE_SERVICE_NAME,
        .summary = "The compile cache's daemon.\n"
                   "kiln-cc starts it, and `kiln down` stops it.\n"
                   "\n"
                   "  kiln-cache --max-size 50G --idle-timeout-secs 0\n"
                   "  kiln-cache --dir /tmp/trial --log-level debug",
        .flags = flags,
        .context = &service,
        .start = start,
        .tick = tick,
        .stop = stop,
    };
    return rpc_program_main(&program, argv);
}
