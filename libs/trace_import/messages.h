/* Short names for the messages of trace.proto. */
#pragma once

#include "kiln/trace/v1/trace.rpc.h"

#define TRACE(name) Kiln__Trace__V1__##name
#define TRACE_INIT(NAME) KILN__TRACE__V1__##NAME##__INIT
