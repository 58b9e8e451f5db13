/* The parts of a build's report that cover all of its programs. */
#pragma once

#include "services/trace/builds/schedule.h"
#include "services/trace/rows.h"

/* Beyond `limit`, one more row has all the rest. */
int program_rows_add_shares(struct pager *pager, const struct schedule *schedule, size_t limit);

/* A run without programs has the path of its commands instead. */
uint64_t program_rows_path_ns(const struct schedule *schedule);
/* The longest `limit` parts, in the path's order. */
int program_rows_add_path(struct pager *pager, const struct schedule *schedule, size_t limit);

/* Each is followed by its descendants. */
int program_rows_add_tree(struct pager *pager, const struct schedule *schedule);
