/* From one checkout's roots to another's. */
#pragma once

#include "services/cache/action/root.h"

/* A root that is the same in both has a NULL path in both. `uses` are those of both together. */
struct move {
    struct roots from;
    struct roots to;
};

#define FOR_EACH_MOVED(root, roots)                                                             \
    for (const struct root *root = (roots).items; root < (roots).items + (roots).count; root++) \
        if (root->path)

/* Returns false if they are not two checkouts of one shape. */
bool move_init(struct move *move, const struct roots *from, const struct roots *to);

/* The path as it is in the other checkout; NULL when out of memory. */
const char *move_path(const struct move *move, const char *path, struct arena *arena);
/* Appends `text` with each root replaced. */
void move_text(const struct move *move, struct span text, struct buffer *out);
