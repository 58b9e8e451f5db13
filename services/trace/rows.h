/* Turns a run's rows into the messages that several methods answer with. */
#pragma once

#include "kiln/trace/v1/trace.pb-c.h"
#include "libs/rpc/pager.h"
#include "services/trace/builds/advice.h"
#include "services/trace/queries/costs.h"
#include "services/trace/queries/summary.h"

/* What the messages point to goes into the arena, which must outlast the pager's next flush. */

int rows_add_item(struct pager *pager, const struct run *run, const struct summary *summary,
                  const struct summary_row *row);
/* Up to `limit` of each kind; and all artifact sizes too, if it is told so. */
int rows_add_costs(struct pager *pager, struct arena *arena, const struct run *run,
                   const struct cost_report *report, size_t limit, bool with_sizes);
/* The longest first. */
int rows_add_compiles(struct pager *pager, const struct run *run, size_t limit);
int rows_add_advice(struct pager *pager, const struct advice_list *advice);

/* Gives NULL for a command that has none. */
int rows_make_cause(struct arena *arena, const struct run *run, const struct build_command *command,
                    Kiln__Cache__V1__Cause **ret);

/* `command` may be NULL. */
static inline TRACE(Outcome) rows_outcome(const struct build_command *command) {
    return command ? (TRACE(Outcome))(command->outcome + 1) : 0;
}
