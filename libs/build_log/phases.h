/* The cache's phase profile. The names are those of cache.proto. */
#pragma once

#include <stdint.h>

/* A build's log has these side by side, in this order, so the list cannot grow. */
#define FIXED_PHASE_COUNTERS(X) \
    X(hit_count)                \
    X(miss_count)               \
    X(parse_args_ns)            \
    X(build_context_ns)         \
    X(hash_source_ns)           \
    X(hash_headers_ns)          \
    X(depgraph_check_ns)        \
    X(request_cache_lookup_ns)  \
    X(cross_root_validate_ns)   \
    X(artifact_lookup_ns)       \
    X(write_output_ns)          \
    X(bookkeeping_ns)           \
    X(total_hit_ns)             \
    X(compiler_exec_ns)         \
    X(include_scan_ns)          \
    X(hash_all_ns)              \
    X(artifact_store_ns)        \
    X(total_miss_ns)

#define PHASE_COUNTERS(X) FIXED_PHASE_COUNTERS(X) X(remote_wait_ns)

/* Those of a hit, in the order in which they happen, and without their "_ns". */
#define HIT_PHASES(X)       \
    X(parse_args)           \
    X(build_context)        \
    X(request_cache_lookup) \
    X(hash_source)          \
    X(depgraph_check)       \
    X(hash_headers)         \
    X(remote_wait)          \
    X(cross_root_validate)  \
    X(artifact_lookup)      \
    X(write_output)         \
    X(bookkeeping)

struct phases {
#define X(name) uint64_t name;
    PHASE_COUNTERS(X)
#undef X
};
