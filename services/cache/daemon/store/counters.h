/* The cache's statistics. Safe for any thread.
 *
 * STATS_FILE holds the line "kiln-cache-stats 1", then a line "NAME VALUE" for each counter.
 * Unknown names are skipped and missing ones are zero, so counters can come and go. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "libs/build_log/phases.h"
#include "services/cache/action/reason.h"

/* Named as their fields in cache.proto. */
#define OTHER_COUNTERS(X)         \
    X(time_saved_ns)              \
    X(reflink_count)              \
    X(hard_link_count)            \
    X(copy_count)                 \
    X(spare_count)                \
    X(damaged_count)              \
    X(other_checkout_count)       \
    X(imported_hit_count)         \
    X(waited_count)               \
    X(audit_count)                \
    X(audit_difference_count)     \
    X(evicted_file_count)         \
    X(evicted_bytes)              \
    X(compressed_file_count)      \
    X(remote_hit_count)           \
    X(remote_miss_count)          \
    X(remote_error_count)         \
    X(remote_skipped_count)       \
    X(remote_download_bytes)      \
    X(remote_upload_count)        \
    X(remote_upload_bytes)        \
    X(remote_upload_failed_count) \
    X(remote_kept_local_count)

struct tally {
#define X(name) uint64_t name;
    PHASE_COUNTERS(X)
    OTHER_COUNTERS(X)
#undef X
    uint64_t uncached[REASON_COUNT];
};

struct counters {
    pthread_mutex_t mutex;
    struct tally total;
    bool unsaved;
};

/* Starts from STATS_FILE, or from zero if that cannot be read. */
void counters_load(struct counters *counters, int dir_fd);
/* Writes STATS_FILE if anything has changed. One thread at a time. */
int counters_save(struct counters *counters, int dir_fd);

void counters_add(struct counters *counters, const struct tally *tally);
struct tally counters_read(struct counters *counters);
void counters_zero(struct counters *counters);
