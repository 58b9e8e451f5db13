/* Walks a copy of an x86-64 stack by a binary's call frame information. An unwinder keeps
 * the rules that it has used, and is for one thread at a time. */
#pragma once

#include "libs/base/buffer.h"
#include "libs/base/cleanup.h"
#include "libs/base/error.h"

/* As DWARF numbers them. */
enum {
    REGISTER_BP = 6,
    REGISTER_SP = 7,
    REGISTER_IP = 16,
    REGISTER_COUNT,
};

struct unwind_state {
    uint64_t registers[REGISTER_COUNT];
    bool has_called; /* so the instruction at work is the one before REGISTER_IP */
    uint64_t stack_address;
    struct span stack;
};

/* The file's bytes must outlive it. */
struct unwinder;
int unwinder_new(struct span elf, struct unwinder **ret, struct error *err);
void unwinder_free(struct unwinder *unwinder); /* accepts NULL */
DEFINE_AUTO(unwinder)

/* Whether it has a rule for the address, which is therefore code. */
bool unwinder_covers(struct unwinder *unwinder, uint64_t address);

enum unwind_result {
    UNWIND_MOVED,
    UNWIND_OUTERMOST,
    UNWIND_LOST, /* there is no rule, or the copy ends */
};

/* Moves to the caller. `address` is that of the instruction at work, as the linker gave it. Where
 * there is no rule for it, or no unwinder, the frame pointer is tried. */
enum unwind_result unwinder_step(struct unwinder *unwinder, uint64_t address,
                                 struct unwind_state *state);
