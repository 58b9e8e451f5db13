/* What the eBPF programs and their loader share. */
#pragma once

#include <stdint.h>

enum site_kind {
    /* Instructions that return, of the functions that get no return probe. */
    SITE_RET,
    SITE_FREE,
    SITE_MUNMAP,
    /* These three get no return probe: an exception cannot pass one, nor can a signal handler on a
     * stack of its own always. */
    SITE_NEW,
    SITE_MMAP,
    SITE_MREMAP,
    SITE_MALLOC,
    SITE_POSIX_MEMALIGN, /* leaves the block where its first argument points */
    SITE_REALLOC,
    SITE_RETURN, /* the return probe of those three */
};

enum {
    NO_ARGUMENT = 255,
    CHUNK_BYTES = 2048,
    MAX_CHUNKS = 64,
    SAVED_REGISTER_COUNT = 21, /* of x86-64's struct pt_regs */
};

/* What a probe knows. Each process has links of its own. */
union cookie {
    uint64_t bits;
    struct {
        uint32_t process_id;
        uint8_t kind;
        /* Which arguments the size is the product of. */
        uint8_t size_argument;
        uint8_t count_argument;
    };
};

enum event_kind {
    EVENT_NONE,
    EVENT_CHUNK, /* of the stack of the thread's next event */
    EVENT_ALLOCATE,
    EVENT_FREE,
    EVENT_RESIZE,  /* a sampled block has been given to realloc */
    EVENT_RESIZED, /* that has returned; the address is 0 if it failed, or freed the block */
    EVENT_MAP,
    EVENT_UNMAP,
    EVENT_REMAP,
};

struct event {
    uint16_t kind;
    uint8_t is_sampled;
    uint8_t is_at_ret; /* and not yet in the caller */
    uint32_t process_id;
    uint64_t thread;
    uint64_t time_ns;
    uint64_t address;
    uint64_t size;
    uint64_t old_address;
    uint64_t old_size;
};

struct stack_event {
    struct event event;
    uint64_t registers[SAVED_REGISTER_COUNT];
};

struct chunk_event {
    struct event event;
    uint8_t bytes[CHUNK_BYTES];
};

/* A sampled block; or with a thread in place of the address, a thread. */
struct key {
    uint64_t process_id;
    uint64_t address;
};

/* In memory that both sides map. */
struct control {
    uint64_t sample_bytes;
    uint64_t buffer_bytes;
    uint64_t lost_count;
    uint64_t is_stopped;
};
