/* Kiln's allocation profiler, for a program that links it: -lkiln_heap, before any other allocator.
 *
 * A program that is only preloaded with the library needs none of this. Any thread may call these
 * functions, but no signal handler. They return 0 or a negative errno. In each struct of options
 * zero is the default, and NULL stands for all zeros. docs/heap.md is the manual. */
#ifndef KILN_HEAP_H
#define KILN_HEAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct kiln_heap_options {
    /* The mean distance between samples; 1 samples every allocation. Default: 512 KiB. */
    uint64_t sample_bytes;
    /* A larger allocation is logged, and fails. Default: no limit. */
    uint64_t max_allocation_bytes;
    /* These two count only at the start. Defaults: 7 MiB, or 1 GiB if `sample_bytes` is at most
     * 64 KiB; and KILN_DIR. */
    uint64_t max_ledger_bytes;
    const char *dir;
};

/* For `report_pct_change_trigger`: 0 percent. */
#define KILN_HEAP_ANY_CHANGE UINT32_MAX

struct kiln_heap_runner_options {
    /* Default: 300. */
    uint32_t check_interval_secs;
    /* It reports when the bytes differ by more than this from those of its last report.
     * Default: 10.
     */
    uint32_t report_pct_change_trigger;
    /* A directory, which is created if need be. Default: the current one. */
    const char *reporting_path;
    /* Show inlined calls, files and lines. */
    bool expand_frames;
    /* Write an SVG beside each report. */
    bool gen_flamegraphs;
    /* Compare and rank by all bytes that were ever allocated. */
    bool measure_allocated_not_retained;
};

struct kiln_heap_stats {
    /* Estimates, of this process, without its mappings. */
    uint64_t allocated_bytes;
    uint64_t retained_bytes;
    uint64_t peak_bytes;
    /* As `kiln heap top` takes it. */
    char profile_id[24];
};

/* Behind the functions below. They take the sizes of the structs, so that those can grow. */
int kiln_heap_start_sized(const struct kiln_heap_options *options, size_t size);
int kiln_heap_configure_sized(const struct kiln_heap_options *options, size_t size);
int kiln_heap_start_runner_sized(const struct kiln_heap_runner_options *options, size_t size);
int kiln_heap_get_stats_sized(struct kiln_heap_stats *stats, size_t size);

/* Starts a profile, of this process and of those that it forks or executes from now on. Returns
 * -EALREADY, and changes nothing, if there is one, as under `kiln heap run`; and -ENOTSUP if
 * another malloc comes before the library's. */
static inline int kiln_heap_start(const struct kiln_heap_options *options) {
    return kiln_heap_start_sized(options, sizeof(*options));
}

/* The rest return -ESRCH before the start. */

/* Another thread takes the options up at its next sample. */
static inline int kiln_heap_configure(const struct kiln_heap_options *options) {
    return kiln_heap_configure_sized(options, sizeof(*options));
}

static inline int kiln_heap_get_stats(struct kiln_heap_stats *stats) {
    return kiln_heap_get_stats_sized(stats, sizeof(*stats));
}

/* These two run `kiln`, from the bin directory beside the library's or from PATH, so that names are
 * looked up outside the process. It is no child to wait for, and raises no SIGCHLD. It logs to
 * standard error. */

/* The runner ends with this process. Returns -EALREADY if this process has started one. */
static inline int kiln_heap_start_runner(const struct kiln_heap_runner_options *options) {
    return kiln_heap_start_runner_sized(options, sizeof(*options));
}

/* Writes this process's profile as it stands: a flame graph if the path ends in .svg, folded stacks
 * for .folded, and else for pprof. Returns -EIO if `kiln` failed, which has said why. */
int kiln_heap_dump(const char *path);

#ifdef __cplusplus
}
#endif

#endif
