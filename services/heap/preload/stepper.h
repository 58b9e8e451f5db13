/* Moves from a frame to its caller, by libunwind. For one thread at a time.
 *
 * libunwind is loaded into a namespace of its own, or it would take over C++'s exceptions, and its
 * liblzma stand in for the program's. It is used as if on another process, so that it gets code and
 * memory only from here: its own ways take the loader's lock, and write to a pipe whose number the
 * program may have given to a file. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* It takes the loader's lock. Returns false if there is no libunwind. */
bool stepper_load(void);

struct registers {
    uint64_t ip; /* within the instruction at work, so before a return address */
    uint64_t sp;
    uint64_t bp;
};

/* How to leave the frame at some instruction. Nearly all keep their return address just below a
 * place that is at a fixed distance from one of two registers. */
struct rule {
    enum __attribute__((packed)) rule_kind {
        RULE_NONE,
        RULE_BY_SP,
        RULE_BY_BP,
        RULE_GUESSED,   /* by bp, for code that has no call frame information */
        RULE_INTRICATE, /* takes stepper_step */
        RULE_OUTERMOST,
    } kind;
    int16_t bp_offset; /* of the caller's bp from that place, or 0 if it is as it was */
    int32_t distance;
};

#define GUESSED_RULE ((struct rule){RULE_GUESSED, -16, 16})

struct rule stepper_learn(uint64_t ip);
/* Returns false at the end of the stack. */
bool stepper_step(struct registers *registers);

/* Asks the kernel, so it takes a system call. */
bool memory_is_readable(uint64_t address);
