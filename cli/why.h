/* What other commands need of `kiln cache why`. */
#pragma once

#include "kiln/cache/v1/cache.rpc.h"

/* Each with its time, its files and its cause. */
void why_print_misses(const Kiln__Cache__V1__WhyResponse *response);
