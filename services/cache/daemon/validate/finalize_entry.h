/* Completes the input set of a run that has just ended. */
#pragma once

#include "services/cache/action/protocol.h"
#include "services/cache/daemon/store/entry_list.h"
#include "services/cache/daemon/validate/input_check.h"

/* Makes sure that nothing changed since the observer looked, and fills in digests, variables and
 * what else counts. Or returns false, and why the inputs do not account for the run. */
bool finalize_entry(const struct validator *validator, const struct record *record,
                    const struct result *result, struct entry *entry, struct cause *ret_cause);

/* The same for any two finalized sets that match the same files. */
struct digest input_set_identity(const struct input_set *set);
