/* The stacks of one account of any processes, merged by their names. */
#pragma once

#include "services/heap/profile/stacks.h"

enum {
    /* A deeper stack loses its outermost frames. */
    MAX_TREE_DEPTH = 1024,
};

/* Set the first three, and leave the rest zero. AUTO(call_tree) releases one. */
struct call_tree {
    enum account account;
    bool expands_frames;
    uint32_t depth; /* the most innermost frames of a stack; 0 for all */

    struct string_table strings;
    VECTOR(struct tree_frame {
        uint32_t function;
        uint32_t module;
        uint32_t file;
        uint32_t line;
        uint32_t is_inlined;
    })
    frames;
    /* A caller comes before its callees. That of an outermost frame is ID_NONE. */
    VECTOR(struct tree_node {
        uint32_t caller;
        uint32_t frame;
        uint32_t stack; /* that ends here, or ID_NONE */
    })
    nodes;
    VECTOR(struct tree_stack {
        uint32_t node;
        struct figures figures;
        struct figures base; /* for a diff */
    })
    stacks;

    /* Private. */
    struct id_map frame_ids;
    struct id_map node_ids;
};
void call_tree_cleanup(struct call_tree *tree);

/* `root` becomes each stack's outermost frame, unless it is NULL. */
int call_tree_add(struct call_tree *tree, const struct stacks *stacks, const char *root,
                  bool is_base);

static inline const char *call_tree_text(const struct call_tree *tree, uint32_t id) {
    return string_table_text(&tree->strings, id);
}

/* Gives its frames from the innermost on, and returns their number. */
size_t call_tree_path(const struct call_tree *tree, const struct tree_stack *stack,
                      uint32_t ret[MAX_TREE_DEPTH]);

/* Appends the function, and its place if it has one. */
void call_tree_put_label(const struct call_tree *tree, uint32_t frame, struct buffer *out);

/* These put `stacks` in order, the greatest first, after which nothing can be added. */
void call_tree_sort(struct call_tree *tree, enum measure measure);
void call_tree_sort_by_change(struct call_tree *tree, enum measure measure);
