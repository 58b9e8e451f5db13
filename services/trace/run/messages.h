/* Shorter names for the messages of kiln.trace.v1. */
#pragma once

#include "kiln/trace/v1/run.pb-c.h"

#define TRACE(name) Kiln__Trace__V1__##name
#define TRACE_INIT(NAME) KILN__TRACE__V1__##NAME##__INIT
