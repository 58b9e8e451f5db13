/* A ledger: the file in which one program of one process keeps its allocations.
 *
 * It is written through a shared mapping, so it is whole however the process ends. It has a header,
 * a timeline, and from LEDGER_RECORDS_OFFSET on records, which are only appended. A record is a
 * multiple of RECORD_UNIT_BYTES, is named by its offset in those units, refers only to earlier
 * ones, and is complete before `used_bytes` takes it in. Numbers are little-endian, and those of
 * the enums are stored.
 *
 * The program can write anything anywhere in it. A reader must trust none of it. */
#pragma once

#include <assert.h>
#include <stdint.h>

/* Its last byte is the version. */
#define LEDGER_MAGIC "KILNLDG\1"

enum {
    /* Counts are estimates, in parts of this. */
    COUNT_UNIT = 4096,
    /* Bucket i has the lives below FIRST_LIFETIME_NS times 10^i. The last has no bound. */
    LIFETIME_COUNT = 9,
    FIRST_LIFETIME_NS = 10000,
    TIMELINE_SLOTS = 256,
    MAX_STACK_DEPTH = 256,
    MAX_LEDGER_MODULES = 4096,
    RECORD_UNIT_BYTES = 16,
};

#define MAX_LEDGER_BYTES (UINT64_C(4) << 30)

enum account {
    ACCOUNT_HEAP,
    ACCOUNT_MAPPED,
    ACCOUNT_REFUSED,
    ACCOUNT_COUNT,
};

enum ledger_ending {
    ENDING_NONE, /* so if nothing holds its lock, the process was killed */
    ENDING_EXIT,
    ENDING_EXEC,
    ENDING_DETACH,
    ENDING_UNKNOWN,
};

enum coverage {
    COVERAGE_FULL,
    COVERAGE_OWN_ALLOCATOR,
    COVERAGE_STATIC,
    COVERAGE_PRIVILEGED,
    COVERAGE_FOREIGN,
    COVERAGE_SANITIZED,
    COVERAGE_NO_SYMBOLS,
    COVERAGE_MISSED,
    COVERAGE_GO,
    COVERAGE_BEHIND, /* another library's malloc */
    COVERAGE_COUNT,
};

enum ledger_flag {
    LEDGER_IS_FULL = 1 << 0,
    LEDGER_LACKS_UNWINDER = 1 << 1,
    LEDGER_IS_PROBED = 1 << 2,   /* written by kiln-heap-probe */
    LEDGER_HAS_NO_ROOM = 1 << 3, /* for more than its header */
    LEDGER_LOST_STACKS = 1 << 4,
    LEDGER_MISSES_FUNCTIONS = 1 << 5, /* of its allocator, beside the malloc family */
    LEDGER_IS_CONFINED = 1 << 6,      /* by seccomp, and ends there */
    LEDGER_IS_CUT_OFF = 1 << 7,       /* by a full disk; only a reader sets it */
};

struct amount {
    uint64_t bytes;
    uint64_t count;
    double variance; /* of `bytes` */
};

/* `peak` is right only if `peak_epoch` is the account's. Otherwise the stack has not changed since
 * that peak, and `retained` stands for it. So a new peak costs one increment. */
struct tally {
    struct amount allocated;
    struct amount retained;
    struct amount peak;
    uint64_t peak_epoch;
};

struct ledger_header {
    char magic[8];
    uint64_t used_bytes;
    uint32_t process_id;
    uint32_t parent_id;
    uint32_t ending;
    uint32_t coverage;
    uint32_t flags;
    uint32_t unseen_child_count; /* programs that it ran, which could not write a ledger */
    uint64_t command_id;         /* in a build's log, or 0 */
    uint64_t sample_bytes;       /* the largest mean that it has had */
    int64_t start_unix_ns;
    uint64_t latest_ns; /* this and all other times count from the start */
    uint64_t late_ns;   /* for how long the program had run unseen before that */
    uint64_t lost_count;
    struct {
        struct tally total;
        uint64_t peak_ns;
    } accounts[ACCOUNT_COUNT];
    char program[1024];
    char command[2048]; /* as a shell would take it, masked, and cut short if need be */
};

/* Retained bytes plus 1, for ACCOUNT_HEAP and ACCOUNT_MAPPED; 0 in a slot that saw no change. */
struct ledger_timeline {
    uint64_t slot_ns;
    struct timeline_slot {
        uint64_t most;
        uint64_t last;
    } slots[TIMELINE_SLOTS][2];
};

#define LEDGER_RECORDS_OFFSET UINT64_C(12288)
static_assert(sizeof(struct ledger_header) + sizeof(struct ledger_timeline) <=
                  LEDGER_RECORDS_OFFSET,
              "the records come last");

enum ledger_record_type {
    LEDGER_MODULE = 1,
    LEDGER_NODE,
    LEDGER_STACK,
};

/* How every record starts. */
struct record_key {
    uint16_t type;
    /* Of a node: its module's place among the modules from 1, or 0. Of a stack: its account. Of a
     * module: the size of its path with the NUL. */
    uint16_t number;
    /* Of a node: its caller. Of a stack: its innermost. 0 for none. */
    uint32_t node;
    /* Of a node: an address within the call's instruction, as the linker gave it. */
    uint64_t address;
};

/* Its path follows. */
struct ledger_module {
    struct record_key key;
    /* These tell the file if it has no build id. */
    uint64_t file_bytes;
    int64_t modified_ns;
    uint64_t build_id_size;
    uint8_t build_id[40];
};

struct ledger_stack {
    struct record_key key;
    struct tally tally;
    uint64_t lifetimes[LIFETIME_COUNT]; /* counts of what was freed */
    uint64_t padding;
};

static inline uint64_t record_padded(uint64_t size) {
    return (size + RECORD_UNIT_BYTES - 1) / RECORD_UNIT_BYTES * RECORD_UNIT_BYTES;
}
