/* A function's x86-64 instructions, reduced to what the placing of probes depends on. */
#pragma once

#include "services/trace/probe/functions.h"

enum flow {
    FLOW_ON,
    FLOW_CALL,
    FLOW_RETURN,
    FLOW_JUMP,     /* to `target`, if `condition` holds */
    FLOW_INDIRECT, /* a jump that may leave the function */
    FLOW_SWITCH,   /* an indirect jump that stays inside */
    FLOW_TRAP,
};

struct instruction {
    uint64_t address;
    uint64_t target;
    enum flow flow;
    uint8_t size;
    uint8_t condition;       /* as in events.h */
    uint8_t target_register; /* likewise */
    bool is_probeable;
    bool moves_stack;
    bool is_certain; /* to be code, and not data that happens to decode */
};

typedef VECTOR(struct instruction) instruction_list;

/* Replaces the list with the function's instructions, its cold part last. Returns -EILSEQ if the
 * code does not decode, or if it is plain that it holds data. */
int instructions_decode(const struct binary *binary, const struct function *function,
                        instruction_list *list);
