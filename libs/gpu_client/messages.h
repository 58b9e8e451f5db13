/* Short names for the messages of gpu.proto. */
#pragma once

#include "kiln/gpu/v1/gpu.rpc.h"

#define GPU(name) Kiln__Gpu__V1__##name
#define GPU_INIT(NAME) KILN__GPU__V1__##NAME##__INIT
