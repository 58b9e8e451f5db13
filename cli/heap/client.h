/* What the heap commands share: the choice of a profile and of a view. */
#pragma once

#include "cli/client.h"
#include "libs/base/text.h"
#include "libs/heap_client/text.h"

/* Which processes, and by what. */
extern const struct flag view_flags[];
/* As those flags say. */
HEAP(View) view_of_flags(uint32_t default_depth);

/* The only operand, or "latest". */
int find_profile_operand(const struct options *options, char **ret, struct error *err);
