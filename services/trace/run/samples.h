/* Sampled stacks on their way in, and the profiles that they add up to. */
#pragma once

#include "services/trace/run/tree.h"

enum {
    MAX_SAMPLED_EVENTS = 256,
    MAX_SAMPLES = 1 << 25,
    /* Of all events together. A sample that would add more keeps only its innermost function. */
    MAX_SAMPLE_NODES = 1 << 22,
};

struct sample {
    uint64_t time_ns;
    uint64_t weight;
    uint32_t thread;
    uint32_t event;
    uint32_t node;
    uint32_t order;
};

/* Zero holds none. */
struct samples {
    VECTOR(struct sampled_event {
        char *name;
        uint64_t frequency; /* samples a second, or 0 */
        uint64_t sample_count;
        uint64_t weight;
        struct profile profile;
        struct tree_index index;
    })
    events;
    VECTOR(struct sample) all;
    size_t node_count;
    uint64_t cut_stack_count;
};
void samples_cleanup(struct samples *samples);

struct draft;

/* The index of an event. `frequency` is 0 unless its recorder aimed at one. */
int64_t samples_event(struct draft *draft, struct span name, uint64_t frequency);

/* Fill in all of the sample but its node and order. `functions` starts with the innermost, and has
 * at least one. */
int samples_add(struct draft *draft, struct sample sample, const uint32_t *functions, size_t count);

/* Applies the cap; adds the profiles to the run, and their figures to its summary; and gives the
 * spool entries and exits that show the first event's samples in time. */
int samples_finish(struct draft *draft);
