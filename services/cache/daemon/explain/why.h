/* The answer to the Why call, out of the log of misses. */
#pragma once

#include "kiln/cache/v1/cache.rpc.h"
#include "services/cache/daemon/explain/miss_log.h"

int why_answer(struct rpc_call *call, struct miss_log *log,
               const Kiln__Cache__V1__WhyRequest *request, Kiln__Cache__V1__WhyResponse *response);
