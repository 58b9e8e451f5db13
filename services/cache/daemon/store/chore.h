/* Work that a thread of its own does now and then. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct chore_options {
    /* Is to return soon once `*stop` is set. */
    void (*work)(void *context, const atomic_bool *stop);
    void *context;
    int64_t first_delay_ns;
    int64_t interval_ns;
    bool only_when_idle; /* gets the processor only while nothing else wants it */
};

struct chore;
int chore_new(const struct chore_options *options, struct chore **ret);
/* Waits for the work in progress. Accepts NULL. */
void chore_free(struct chore *chore);

/* Has the work start once more, without waiting for its time. */
void chore_hasten(struct chore *chore);
