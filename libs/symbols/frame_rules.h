/* Runs an entry of call frame information up to an address, in fixed memory.
 *
 * libdw could do this, but it makes room for any register that an entry names. That comes to
 * gigabytes for each address of a damaged one. */
#pragma once

#include "libs/symbols/call_frames.h"
#include "libs/symbols/unwinder.h"

enum rule_kind {
    RULE_NONE,      /* the register is as it is now, or unknown */
    RULE_AT_OFFSET, /* from the frame's address */
    RULE_IS_OFFSET,
    RULE_IS_REGISTER, /* plus the offset */
    RULE_AT_EXPRESSION,
    RULE_IS_EXPRESSION,
};

struct rule {
    enum rule_kind kind;
    uint32_t source; /* a register */
    uint64_t offset;
    struct span expression;
};

struct frame_rules {
    struct rule frame_address;
    struct rule registers[REGISTER_COUNT]; /* the caller's */
};

/* Returns false for a damaged entry. */
bool frame_rules_at(const struct frame_entry *entry, uint64_t address, struct frame_rules *ret);
