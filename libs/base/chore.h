/* Work that a thread of its own does again and again: at intervals, on request, or both. */
#pragma once

#ifndef __cplusplus /* The unit test brings C++'s own atomic_bool. */
#include <stdatomic.h>
#endif
#include <stdbool.h>
#include <stdint.h>

/* As a delay or an interval: the work then starts only by chore_hasten. */
#define CHORE_NEVER_NS (INT64_MAX / 2)

struct chore_options {
    /* It should return soon once `*stop` is set. */
    void (*work)(void *context, const atomic_bool *stop);
    void *context;
    int64_t first_delay_ns;
    int64_t interval_ns; /* from the end of one run to the start of the next */
    bool only_when_idle; /* gets the processor only while nothing else wants it */
};

struct chore;
int chore_new(const struct chore_options *options, struct chore **ret);
/* Waits for the work in progress. Accepts NULL. */
void chore_free(struct chore *chore);

/* Has the work start once more, without waiting for its time. Safe for any thread. */
void chore_hasten(struct chore *chore);
/* Whether the work is in progress, or has been hastened and is about to start. */
bool chore_is_busy(struct chore *chore);
