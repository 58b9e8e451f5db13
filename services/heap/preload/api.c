/* The functions of kiln/heap.h. */
#include <fcntl.h>
#include <stdio.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "libs/preload/exec_calls.h"
#include "services/heap/preload/helper.h"
#include "services/heap/preload/startup.h"
#include "services/heap/preload/tracker.h"

/* A caller's struct may be of an earlier or a later version. */
static void copy_sized(void *to, size_t to_size, const void *from, size_t from_size) {
    memset(to, 0, to_size);
    if (from)
        memcpy(to, from, to_size < from_size ? to_size : from_size);
}

EXPORT int kiln_heap_start_sized(const struct kiln_heap_options *options, size_t size) {
    struct kiln_heap_options own;
    copy_sized(&own, sizeof(own), options, size);
    return startup_start(&own);
}

EXPORT int kiln_heap_configure_sized(const struct kiln_heap_options *options, size_t size) {
    struct kiln_heap_options own;
    copy_sized(&own, sizeof(own), options, size);
    return startup_configure(&own);
}

static const struct ledger_header *find_header(void) {
    return startup.phase == PHASE_OFF ? NULL : tracker_need_header();
}

EXPORT int kiln_heap_get_stats_sized(struct kiln_heap_stats *stats, size_t size) {
    const struct ledger_header *header = find_header();
    if (!stats || !header)
        return stats ? -ESRCH : -EINVAL;
    const struct tally *total = &header->accounts[ACCOUNT_HEAP].total;
    struct kiln_heap_stats own = {total->allocated.bytes, total->retained.bytes, total->peak.bytes,
                                  ""};
    memccpy(own.profile_id, path_basename(startup.session), '\0', sizeof(own.profile_id) - 1);
    copy_sized(stats, size, &own, sizeof(own));
    return 0;
}

EXPORT int kiln_heap_dump(const char *path) {
    if (!path || !*path || !find_header())
        return path && *path ? -ESRCH : -EINVAL;
    const char *format = text_ends_with(path, ".svg")      ? "svg"
                         : text_ends_with(path, ".folded") ? "folded"
                                                           : "pprof";
    return helper_run("export", (const char *[]){"--format", format, "--output", path, NULL}, true);
}

static int start_runner(const struct kiln_heap_runner_options *options) {
    const char *dir =
        options->reporting_path && *options->reporting_path ? options->reporting_path : ".";
    int r = directory_create(AT_FDCWD, dir, 0777);
    if (r < 0 || eaccess(dir, W_OK | X_OK) < 0)
        return r ?: negative_errno();
    char interval[48], trigger[48];
    uint32_t percent = options->report_pct_change_trigger;
    snprintf(interval, sizeof(interval), "--check-interval-secs=%u", options->check_interval_secs);
    snprintf(trigger, sizeof(trigger), "--report-pct-change-trigger=%u",
             percent == KILN_HEAP_ANY_CHANGE ? 0 : percent);
    const char *const optional[] = {
        options->check_interval_secs ? interval : NULL,
        percent ? trigger : NULL,
        options->expand_frames ? "--expand-frames" : NULL,
        options->gen_flamegraphs ? "--gen-flamegraphs" : NULL,
        options->measure_allocated_not_retained ? "--measure-allocated-not-retained" : NULL,
    };
    const char *flags[ARRAY_SIZE(optional) + 3] = {"--reporting-path", dir};
    for (size_t i = 0, count = 2; i < ARRAY_SIZE(optional); i++)
        if (optional[i])
            flags[count++] = optional[i];
    return helper_run("report", flags, false);
}

EXPORT int kiln_heap_start_runner_sized(const struct kiln_heap_runner_options *options,
                                        size_t size) {
    static pid_t owner;
    struct kiln_heap_runner_options own;
    copy_sized(&own, sizeof(own), options, size);
    if (!find_header())
        return -ESRCH;
    if (__atomic_exchange_n(&owner, getpid(), __ATOMIC_RELAXED) == getpid())
        return -EALREADY;
    int r = start_runner(&own);
    if (r < 0)
        __atomic_store_n(&owner, 0, __ATOMIC_RELAXED);
    return r;
}
