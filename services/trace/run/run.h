/* A run's tables in memory. Its events lie elsewhere, in the blocks that the tables list.
 *
 * A row is a struct of nothing but uint64_t, and is stored as those numbers: see format.h. So a
 * member may be added at a struct's end, and none may be moved or removed. */
#pragma once

#include "libs/base/error.h"
#include "libs/base/string_table.h"
#include "libs/base/vector.h"
#include "services/trace/run/build.h"

/* Names are ids of the run's strings. */
struct function {
    uint64_t symbol;
    uint64_t path;
    uint64_t file;
    uint64_t line;
    uint64_t binary; /* or ID_NONE */
    /* The item that has its time, plus 1. 0 if it is a row of its own, and ID_NONE if it is in no
     * row's time: an item has it as self time only, or it just frames what has rows. */
    uint64_t item;
};

struct thread {
    uint64_t id;
    uint64_t process_id;
    uint64_t name;
    uint64_t process_name;
    uint64_t first_block;
    uint64_t block_count;
};

/* Consecutive events of one thread. */
struct block {
    uint64_t first_ns;
    uint64_t last_ns;
    uint64_t offset; /* of its bytes */
    uint64_t size;
    uint64_t count;
    uint64_t earlier_count; /* of the thread's events */
    uint64_t start_node;    /* the stack before its first event */
    uint64_t sketch_offset; /* see sketch.h */
    uint64_t sketch_resolution_ns;
};

/* A stack. Node 0 is the empty one, and a parent comes before its children. */
struct node {
    uint64_t parent;
    uint64_t function;
    uint64_t depth; /* the number of its frames */
    uint64_t count; /* of calls, or of the samples that ended here */
    uint64_t self;
    uint64_t inclusive;
};

struct totals {
    uint64_t function;
    uint64_t calls;
    uint64_t self;
    uint64_t inclusive;
    uint64_t self_samples;
    uint64_t inclusive_samples;
    uint64_t unmatched_exits;
    uint64_t min_ns;
    uint64_t p50_ns;
    uint64_t p90_ns;
    uint64_t p99_ns;
    uint64_t max_ns;
};

struct edge {
    uint64_t caller;
    uint64_t callee;
    uint64_t count;
    uint64_t inclusive;
};

/* A row of rustc's self-profile, added up as measureme does. */
struct item {
    uint64_t label;
    uint64_t self_ns;
    uint64_t time_ns;
    uint64_t count;
    uint64_t load_ns;
    uint64_t hashing_ns;
    uint64_t blocked_ns;
    uint64_t cache_hits;
};

/* These numbers are stored. */
enum cost_kind {
    COST_THREAD_TIME,   /* all that the items are shares of */
    COST_ARTIFACT_SIZE, /* in bytes */
    COST_FRONT_END,
    COST_BACK_END,
    COST_INCLUDE, /* of a header, by way of its parent's chain */
    COST_TEMPLATE,
    COST_TEMPLATE_SET,
    COST_FUNCTION,
    COST_FUNCTION_SET,
    COST_KIND_COUNT,
};

/* What a compiler spent on one named thing. */
struct cost {
    uint64_t kind;
    uint64_t name;
    uint64_t parent; /* an earlier cost, plus 1; or 0 */
    uint64_t amount;
    uint64_t count;
};

typedef VECTOR(struct node) node_vector;

/* `self` and `inclusive` are nanoseconds for events, and sums of periods for samples. */
struct profile {
    node_vector nodes;
    VECTOR(struct totals) totals;
    VECTOR(struct edge) edges;
};
void profile_cleanup(struct profile *profile);

/* Zero is an empty one. AUTO(run) releases one. */
struct run {
    struct string_table strings;
    VECTOR(struct function) functions;
    VECTOR(struct thread) threads;
    VECTOR(struct block) blocks;
    struct buffer sketches;
    /* The first is that of the blocks, and one follows for each sampled event. With samples, the
     * blocks hold entries and exits that were made up to show them in time. */
    VECTOR(struct profile) profiles;
    VECTOR(struct item) items;
    VECTOR(struct cost) costs;
    VECTOR(struct compile) compiles;
    VECTOR(struct build_command) commands;
    VECTOR(struct need) needs;
    VECTOR(struct header_impact) headers;
    VECTOR(struct build_program) programs;
};
void run_cleanup(struct run *run);

static inline char *run_text(const struct run *run, uint64_t id) {
    return (char *)string_table_text(&run->strings, (uint32_t)id);
}

static inline char *run_symbol(const struct run *run, uint64_t function) {
    return run_text(run, run->functions.items[function].symbol);
}

/* These two return NULL if there is none. */

static inline const struct build_program *run_parent(const struct run *run,
                                                     const struct build_program *program) {
    return program->parent ? &run->programs.items[program->parent - 1] : NULL;
}

static inline const struct build_command *run_command_of(const struct run *run,
                                                         const struct build_program *program) {
    return program->command ? &run->commands.items[program->command - 1] : NULL;
}
