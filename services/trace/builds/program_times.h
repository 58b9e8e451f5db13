/* Where a build's wall time went, among all of its programs.
 *
 * Each moment is divided among the programs that run then, so the shares add up to the wall time.
 * A parent that waits for its children gets nothing of it. The others get parts that follow their
 * use of the processor: in `generate | tee log` nearly all goes to the generator, but a program
 * that sleeps while nothing else runs gets the whole. */
#pragma once

#include "services/trace/run/run.h"

struct program_time {
    uint64_t own_ns; /* while none of its children ran, apart from the folded ones */
    uint64_t share_ns;
    /* The outermost configure step that it is within, or else itself. People think of such a step
     * as one thing, whatever it starts. */
    uint32_t whole;
};

/* A program's start or end. Programs that took no time have neither. */
struct program_turn {
    uint64_t time_ns;
    uint32_t program;
    bool is_start;
};

/* Zero is none. AUTO(program_times) releases one. */
struct program_times {
    VECTOR(struct program_time) times; /* for each program */
    VECTOR(struct program_turn) turns; /* in order; a child's lie between its parent's */
};
void program_times_cleanup(struct program_times *times);

int program_times_make(const struct run *run, struct program_times *ret);

/* The programs of one name, or the commands of one tool. */
struct time_share {
    const char *name;
    uint64_t share_ns;
    uint64_t count;
    uint64_t inner_count; /* of folded programs, and of those within a configure step */
};
typedef VECTOR(struct time_share) time_share_vector;

/* The greatest first. */
int program_times_rank(const struct run *run, const struct program_times *times,
                       time_share_vector *ret);
