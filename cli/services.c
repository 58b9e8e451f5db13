/* Commands about the local services as a whole. */
#include "cli/command.h"
#include "libs/base/cleanup.h"
#include "libs/local/local.h"

enum {
    /* Longer than a service's own drain. */
    STOP_TIMEOUT_MS = 15000,
};

static int down(const struct options *options, struct error *err) {
    static const char *const services[] = {"cache", "store", "trace", "heap", "gpu"};
    char dir[PATH_MAX];
    int r = local_find_dir(options->dir, dir, err);
    /* A daemon that does not answer is stopped all the same, and a cache fails no CI job. */
    if (r >= 0 && local_is_running(dir, "cache"))
        flush_cache(options, NULL);
    for (size_t i = 0; i < ARRAY_SIZE(services) && r >= 0; i++)
        r = local_stop(dir, services[i], STOP_TIMEOUT_MS, err);
    return r < 0 ? r : 0;
}

const struct command service_commands[] = {
    {"down", "Finish the uploads, and stop the local services. What they store is kept.", false,
     .run = down},
    {0},
};
