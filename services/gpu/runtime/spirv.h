/* What a SPIR-V module asks of whoever runs it. Safe on any bytes, but no validator.
 *
 * A shader's reads and writes come from its module. A client that declared them could claim to read
 * a blob, and then write to it. */
#pragma once

#include "libs/base/buffer.h"
#include "services/gpu/runtime/failure.h"

struct spirv_interface {
    uint32_t binding_count;    /* one more than the highest */
    uint32_t written_bindings; /* a bit for each */
    uint32_t group_size[3];
    uint64_t workgroup_bytes;
    bool needs_float64;
    bool needs_int64;
    bool needs_int16;
};

/* Refuses what needs more than storage buffers in set 0, and push constants. */
int spirv_read_interface(struct span module, const char *entry_point, struct spirv_interface *ret);
