/* One process's stacks, with their names, and its timeline.
 *
 * Stored, it is the byte STACKS_FORMAT_VERSION, and then in zstd: the strings as a sized field, and
 * each table as its number of rows, its number of columns, and the cells by columns, as buffer.h
 * encodes numbers. A double is its bits. */
#pragma once

#include "libs/base/error.h"
#include "libs/base/string_table.h"
#include "libs/base/vector.h"
#include "services/heap/profile/figures.h"

enum {
    STACKS_FORMAT_VERSION = 1,
    MAX_NAME_BYTES = 2048,
};

/* Zero is none. AUTO(stacks) releases one. Texts are ids of `strings`, and valid UTF-8. */
struct stacks {
    struct string_table strings;
    VECTOR(struct named_frame {
        uint64_t function;
        uint64_t module;
        uint64_t file;
        uint64_t line;
    })
    frames;
    /* A call: its inlined frames from the innermost on, and last the function that holds them. */
    VECTOR(struct location {
        uint64_t first_frame;
        uint64_t frame_count;
    })
    locations;
    /* Nodes are named by their index plus 1, and 0 is none. A caller comes before its callees. */
    VECTOR(struct stack_node {
        uint64_t caller;
        uint64_t location;
    })
    nodes;
    VECTOR(struct stack {
        uint64_t node;
        uint64_t account;
        struct figures figures;
    })
    stacks;
    VECTOR(struct point {
        uint64_t time_ns;
        uint64_t bytes[2]; /* by account */
    })
    timeline;
};
void stacks_cleanup(struct stacks *stacks);

static inline const char *stacks_text(const struct stacks *stacks, uint64_t id) {
    return string_table_text(&stacks->strings, (uint32_t)id);
}

/* Cuts it short and repairs it. */
uint32_t stacks_add_text(struct stacks *stacks, const char *text);

int stacks_encode(const struct stacks *stacks, struct buffer *out);
/* Returns -EBADMSG for damage, and -EBADFD for a later version. */
int stacks_decode(struct span object, struct stacks *ret, struct error *err);

/* For any object of this version's byte and zstd. */
int object_pack(struct span plain, struct buffer *out);
int object_unpack(struct span object, struct buffer *out, struct error *err);
