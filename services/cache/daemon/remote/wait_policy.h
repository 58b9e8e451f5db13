/* Decides whether a command is worth asking a store that is far away. Safe for any thread.
 *
 * A hit takes two round trips, and a miss wastes one. Nobody knows how long a new command takes, so
 * it is guessed from the latest ones of its class: the same tool on the same sort of source.
 *
 * 1. A command that would be done before the hit came does not ask.
 * 2. Misses draw on a credit, which hits fill by what they save, and runs by a twentieth of their
 *    time. With none left, only long commands ask. So a store that has nothing costs about 5%.
 *
 * A store that is near is always asked, as is any store for a class that is new. */
#pragma once

#include <pthread.h>

#include "services/cache/action/protocol.h"

enum {
    ROUND_TRIP_SAMPLE_COUNT = 8,
    COMMAND_CLASS_COUNT = 256,
};

/* Set `mutex`, and leave the rest zero. */
struct wait_policy {
    pthread_mutex_t mutex;
    int64_t samples_ns[ROUND_TRIP_SAMPLE_COUNT];
    size_t sample_count;
    int64_t latest_sample_ns;
    int64_t debt_ns;
    struct command_class {
        uint64_t id;
        int64_t mean_ns;
        uint64_t max_source_bytes;
    } classes[COMMAND_CLASS_COUNT];
};

struct forecast {
    bool is_worth_asking;
    int64_t run_ns;        /* 0 if it is not known */
    int64_t round_trip_ns; /* the same */
    bool is_far;
};

struct forecast wait_policy_forecast(struct wait_policy *policy, const struct search *search);

/* The time of a round trip if the store is far, else 0. */
int64_t wait_policy_distance_ns(struct wait_policy *policy);
/* Whether more round trips are needed to tell. */
bool wait_policy_wants_samples(struct wait_policy *policy);

void wait_policy_note_round_trip(struct wait_policy *policy, int64_t duration_ns);
/* The command takes so long, as a run here or an entry has shown. */
void wait_policy_note_run(struct wait_policy *policy, const struct search *search, uint64_t run_ns,
                          bool has_run_here);
/* `saved_ns` is 0 after a miss. */
void wait_policy_note_lookup(struct wait_policy *policy, int64_t wait_ns, uint64_t saved_ns);
