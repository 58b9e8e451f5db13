/* The log that kiln-probe writes, in little-endian order: a header, the path of the binary, and
 * then records, which are in order for each thread. */
#pragma once

#include <stdint.h>

#define PROBE_LOG_MAGIC "KILNPRB\1"

struct probe_log_header {
    char magic[8];
    char build_id[72]; /* in hexadecimal, and padded with NULs */
    uint64_t inode;
    uint32_t function_count; /* of those that were probed */
    uint32_t path_bytes;
};

enum probe_record_kind {
    PROBE_ENTER,
    PROBE_EXIT,
    PROBE_UNWOUND, /* an exit that showed only when the stack had shrunk */
    PROBE_END,     /* the last record, whose `address` is the number of lost events */
};

struct probe_record {
    uint64_t time_ns;
    uint64_t address; /* of the function, as the linker gave it */
    uint32_t process_id;
    uint32_t thread_id;
    uint64_t kind;
};
