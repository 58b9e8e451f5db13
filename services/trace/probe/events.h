/* What the eBPF programs and their loader share. */
#pragma once

#include <stdint.h>

/* The words of x86-64's struct pt_regs. */
enum saved_register {
    SAVED_GENERAL_COUNT = 15,
    SAVED_IP = 16,
    SAVED_FLAGS = 18,
    SAVED_SP = 19,
    SAVED_NONE = 255,
};

enum {
    /* Follows the sixteen condition codes that x86 has in the opcodes of its jumps. */
    CONDITION_ALWAYS = 16,
};

/* What a probe knows of its site. */
union cookie {
    uint64_t bits;
    struct {
        uint32_t site;
        uint8_t condition;       /* under which the instruction jumps */
        uint8_t target_register; /* of an indirect jump, or SAVED_NONE */
        uint8_t is_entry;        /* so it is an event even if it does not jump */
        uint8_t is_exit;
    };
};

enum event_kind {
    EVENT_HIT,
    EVENT_EXEC,
    EVENT_THREAD_END,
};

struct event {
    uint64_t time_ns;
    uint64_t stack_pointer;
    uint64_t jump_distance; /* from the site to the value of `target_register` */
    uint32_t process_id;
    uint32_t thread_id;
    uint32_t site;
    uint16_t kind;
    uint8_t is_taken; /* the condition held */
    uint8_t follows_loss;
};

/* In memory that both sides map. */
struct control {
    /* Of the loader's pid namespace, or zeros if that is the initial one. */
    uint64_t namespace_device;
    uint64_t namespace_inode;
    uint64_t wakeup_bytes;
    uint64_t lost_count;
    uint32_t process_id; /* or 0, for a command */
    uint32_t is_stopped;
};
