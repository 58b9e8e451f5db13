/* The launcher's part when it runs inside a step: see observer/step_link.h. Outside one, these
 * do nothing. */
#pragma once

#include <sys/types.h>

#include "libs/base/buffer.h"
#include "services/cache/action/reason.h"

struct nesting {
    const char *program; /* that the step meant to start, or NULL if it asked for the launcher */
    const char *kiln_dir;
    struct span outer_steps; /* as in a query */
};

/* Call it first. It adds the settings of the step's launcher (added_settings.h). */
void nesting_join(void);
/* NULL outside a step. */
const struct nesting *nesting_get(void);

/* The launcher has looked for a program of this name along PATH. */
void nesting_report_search(const char *name);

/* Tells the step what a run or an entry depends on, and what it makes. The two are encoded. */
void nesting_account(struct span input_set, struct span result, mode_t mask);
/* `culprit` may be NULL. */
void nesting_give_up(enum reason reason, const char *culprit);
