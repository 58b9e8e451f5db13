/* What the readers of XRay's two kinds of log share.
 *
 * A log has neither a magic number nor a build id. It starts with 32 bytes: version and type (two
 * bytes each), flags (four), ticks a second (eight), and bytes that may hold anything. */
#pragma once

#include "services/trace/sources/source.h"

enum xray_type {
    XRAY_BASIC,
    XRAY_FDR,
};

/* AUTO(xray_log) releases one. */
struct xray_log {
    struct source *source;
    uint16_t version;
    uint64_t ticks_per_second;
    uint64_t buffer_bytes; /* in version 1 of FDR */
    uint32_t binary;       /* or ID_NONE */
    uint64_t event_count;
    bool has_libraries;
    VECTOR(uint32_t) functions; /* by id: the index plus 1, or 0 */
};

bool xray_recognizes(struct span head, enum xray_type type, unsigned max_version);
/* Reads the header, and chooses among the user's binaries. */
int xray_log_open(struct source *source, struct xray_log *ret);
void xray_log_cleanup(struct xray_log *log);

int64_t xray_log_add_function(struct xray_log *log, uint32_t id, uint64_t offset);

/* The draft's function for the record at `offset`. */
static inline int64_t xray_log_function(struct xray_log *log, uint32_t id, uint64_t offset) {
    if (id < log->functions.count && log->functions.items[id])
        return log->functions.items[id] - 1;
    return xray_log_add_function(log, id, offset);
}

/* 0 and 3 (with an argument) enter; 1 and 2 (by a tail call) leave. */
static inline enum event_kind xray_event_kind(unsigned kind) {
    return kind == 1 || kind == 2 ? EVENT_EXIT : EVENT_ENTER;
}

int xray_check_pairing(const struct sources *sources);
void xray_warn_of_short_calls(struct draft *draft);
