/* Completes the input set of a run that has just ended. */
#pragma once

#include "services/cache/common/protocol.h"
#include "services/cache/depgraph.h"
#include "services/cache/input_check.h"

/* Makes sure that nothing changed since the observer looked, and fills in digests, variables and
 * what else counts. Or returns false, and why the inputs do not account for the run. */
bool entry_seal(const struct checker *checker, const struct record *record,
                const struct result *result, struct entry *entry, struct cause *ret_cause);

/* The same for any two sealed sets that match the same files. */
struct digest input_set_identity(const struct input_set *set);
