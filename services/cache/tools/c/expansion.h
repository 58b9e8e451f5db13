/* Judges what a C preprocessor has made of a source: see daemon/checkouts/expansion_check.h. */
#pragma once

#include "services/cache/action/expansion.h"
#include "services/cache/tools/path_review.h"

/* As `leaks_in_expansion` of tool.h. */
bool c_leaks_in_expansion(struct path_review *review, struct span text, enum expansion_kind *needs);
