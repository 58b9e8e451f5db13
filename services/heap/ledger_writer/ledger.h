/* Writes a ledger (libs/heap_ledger/format.h). For one thread at a time.
 *
 * It never calls malloc, keeps no descriptor, and steers by nothing that it reads from the file. So
 * a program can close, overwrite and run out of what it likes. A forked child has none of it. */
#pragma once

#include <math.h>

#include "libs/base/buffer.h"
#include "libs/heap_ledger/session.h"
#include "services/heap/ledger_writer/ledger_file.h"

/* Zero is one that is not open. */
struct ledger {
    struct ledger_header *header;

    /* Private. */
    struct ledger_file file;
    size_t capacity;
    size_t used;
    size_t saved; /* of the used bytes */
    bool has_new_timeline;
    int64_t start_ns;
    uint64_t slot_ns;
    uint16_t module_count;
    uint32_t spare_stacks[ACCOUNT_COUNT];
    uint32_t *index; /* of nodes and stacks, by their keys */
    size_t index_size;
    size_t index_count;
    /* The latest stack from its outermost frame on, most of which the next one shares. */
    size_t path_depth;
    uint64_t path_frames[MAX_STACK_DEPTH];
    uint32_t path_nodes[MAX_STACK_DEPTH];
};

/* `max_bytes` may be 0, for a size that suits the header's `sample_bytes`. Times here are of
 * CLOCK_MONOTONIC. */
int ledger_open(struct ledger *ledger, const char *session, const struct ledger_header *header,
                uint64_t max_bytes, int64_t now_ns);
/* Lets go of its lock. */
void ledger_cleanup(struct ledger *ledger);

/* After a change to the header from outside, other than to its accounts. It keeps errno, and is
 * safe for any thread and in a signal handler. Accepts one that is not open. */
void ledger_save_header(struct ledger *ledger);

/* Notes that the process was alive then. Returns the time since its start. */
uint64_t ledger_touch(struct ledger *ledger, int64_t now_ns);

/* Returns the module's number, or 0 if there is no room. `status` may be NULL with a build id. */
struct stat;
uint16_t ledger_add_module(struct ledger *ledger, const char *path, struct span build_id,
                           const struct stat *status);

enum {
    FRAME_ADDRESS_BITS = 48,
};

static inline uint64_t frame_address(uint64_t frame) {
    return frame & ((UINT64_C(1) << FRAME_ADDRESS_BITS) - 1);
}

/* Code outside any module has no address that would mean something later. */
static inline uint64_t frame_of(uint16_t module, uint64_t address) {
    return module ? (uint64_t)module << FRAME_ADDRESS_BITS | frame_address(address) : 0;
}

/* The frames go from the innermost on. Once the ledger is full, new stacks are the empty one. */
uint32_t ledger_find_stack(struct ledger *ledger, enum account account, const uint64_t *frames,
                           size_t depth);
const struct tally *ledger_tally(const struct ledger *ledger, uint32_t stack);

/* An allocation that was sampled. */
struct block {
    uint64_t address;
    uint64_t bytes; /* that it stands for: its size over its probability */
    int64_t born_ns;
    uint32_t stack;
    float probability; /* 0 for a piece of a mapping that another piece counts for */
};

static inline struct block block_of(uint64_t address, uint64_t size, float probability,
                                    uint32_t stack, int64_t now_ns) {
    uint64_t bytes = probability < 1 ? (uint64_t)llround((double)size / probability) : size;
    struct block block = {address, bytes, now_ns, stack, probability};
    return block;
}

void ledger_count_allocation(struct ledger *ledger, enum account account, const struct block *block,
                             int64_t now_ns);
/* Its life does not end if it goes on in another size. */
void ledger_count_free(struct ledger *ledger, enum account account, const struct block *block,
                       bool ends_life, int64_t now_ns);
