/* Compares a whole input set with how things are now. */
#pragma once

#include "services/cache/common/protocol.h"
#include "services/cache/counters.h"
#include "services/cache/input_check.h"

/* Whether the run would find the same today. Brings the set's stamps up to date where only they
 * have changed, and adds its time to the tally's three phases of checking. */
bool checker_matches(const struct checker *checker, struct input_set *set,
                     const struct query *query, struct tally *tally);

/* Names the first difference of a set that does not match. */
void checker_explain(const struct checker *checker, struct input_set *set,
                     const struct query *query, struct cause *ret);
