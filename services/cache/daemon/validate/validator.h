/* Compares a whole input set with how things are now. */
#pragma once

#include "services/cache/action/protocol.h"
#include "services/cache/daemon/store/counters.h"
#include "services/cache/daemon/validate/input_check.h"

/* Whether the run would find the same today. Brings the set's stamps up to date where only they
 * have changed, and adds its time to the tally's three phases of checking. */
bool validator_matches(const struct validator *validator, struct input_set *set,
                       const struct query *query, struct tally *tally);

/* Names the first difference of a set that does not match. */
void validator_explain(const struct validator *validator, struct input_set *set,
                       const struct query *query, struct cause *ret);
