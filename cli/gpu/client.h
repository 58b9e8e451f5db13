/* What the commands of `kiln gpu` share. */
#pragma once

#include "cli/client.h"
#include "kiln/gpu/v1/gpu.rpc.h"

#define GPU(name) Kiln__Gpu__V1__##name
#define GPU_INIT(NAME) KILN__GPU__V1__##NAME##__INIT

/* A GPU belongs to its machine, so a gateway has no part in this. */
static inline int connect_to_gpu(const struct options *options, struct rpc_client **ret,
                                 struct error *err) {
    return connect_by_variable(options, "KILN_GPU", "gpu", ret, err);
}
