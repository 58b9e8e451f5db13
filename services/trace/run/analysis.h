/* Pairs entries with exits, a thread at a time, into a profile.
 *
 * A recursion counts towards inclusive time by its outermost frame. An exit also closes the frames
 * above its own. An entry that is never left runs to the end. An exit with no open entry is
 * counted, and changes nothing else. */
#pragma once

#include "services/trace/run/batch.h"
#include "services/trace/run/durations.h"
#include "services/trace/run/tree.h"

enum {
    /* Calls that would add more count in the tree as their caller's own time. */
    MAX_CALL_NODES = 1 << 21,
    MAX_OPEN_CALLS = 1 << 22,
    MAX_EDGES = 1 << 23,
    NEAR_CHILDREN = 4,
    MAX_ENDED_CALLS = 256,
};

/* AUTO(analysis) releases one. */
struct analysis {
    uint64_t unmatched_exit_count;
    uint64_t unwound_call_count;
    uint64_t unfinished_call_count;
    uint64_t folded_call_count;

    /* Private. */
    struct profile *profile;
    struct tree_index index;
    struct durations durations;
    VECTOR(struct open_call {
        uint64_t start_ns;
        uint64_t callees_ns;
        uint32_t function;
        uint32_t node;
        uint32_t edge;
        bool is_folded;
    })
    stack;
    /* For each node, its first children: quicker to reach than through `index`. */
    VECTOR(struct near_children {
        uint32_t functions[NEAR_CHILDREN];
        uint32_t nodes[NEAR_CHILDREN]; /* or 0 */
        uint32_t edges[NEAR_CHILDREN];
    })
    near_children;
    VECTOR(uint32_t) node_edges;
    /* The large tables take these many at a time, so that the waits for memory overlap. */
    struct ended_call {
        uint64_t ns;
        uint64_t self_ns;
        uint32_t function;
        uint32_t node;
        bool is_folded;
    } ended[MAX_ENDED_CALLS];
    size_t ended_count;
    VECTOR(uint32_t) open_functions; /* how often each is on the stack */
    VECTOR(uint32_t) open_edges;
};

int analysis_start(struct analysis *analysis, struct profile *profile, size_t function_count);
/* The stack after the events so far. */
uint32_t analysis_node(const struct analysis *analysis);
/* Fills in the events' nodes, and marks the unmatched exits. */
int analysis_add(struct analysis *analysis, struct event *events, size_t count, struct error *err);
int analysis_end_thread(struct analysis *analysis, uint64_t end_ns);
/* Completes the profile. */
void analysis_finish(struct analysis *analysis);
void analysis_cleanup(struct analysis *analysis);
