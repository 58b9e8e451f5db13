/* The processes of a profile that a request's View selects, and their stacks as messages. */
#pragma once

#include "services/heap/service.h"

/* Zero is none. It must not move. AUTO(view) releases one. */
struct view {
    struct rpc_call *call;
    HEAP(View) wanted;
    enum measure measure;
    struct profile profile; /* with only those processes, the greatest peak first */
};
void view_cleanup(struct view *view);

/* `wanted` may be NULL. Returns -ENOENT if it names a process that the profile does not have. */
int view_open(struct rpc_call *call, const char *profile_id, const HEAP(View) * wanted,
              struct view *ret, struct error *err);

struct call_tree view_new_tree(const struct view *view, enum account account);
/* Adds all its processes. */
int view_add_to_tree(struct view *view, struct call_tree *tree, bool names_programs, bool is_base,
                     struct error *err);

/* These last as long as the arena and the tree. Adds about their packed size to `*bytes`. */
int view_make_frames(const struct call_tree *tree, const struct tree_stack *stack,
                     struct arena *arena, HEAP(Frame) * **ret, size_t *ret_count, size_t *bytes);
/* Returns NULL when out of memory. */
HEAP(Stack) * view_make_stack(const struct call_tree *tree, const struct tree_stack *stack,
                              uint64_t sample_bytes, struct arena *arena, size_t *bytes);
