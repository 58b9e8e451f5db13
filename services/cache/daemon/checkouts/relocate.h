/* From one checkout's roots to another's. */
#pragma once

#include "services/cache/action/input_set.h"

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

/* The set that the same run would have had in the other checkout.
 * Returns -EXDEV, and the path to blame, if the run was not just in its own checkout and in places
 * that both share. */
int move_input_set(const struct move *move, const struct input_set *set, struct arena *arena,
                   struct input_set *ret, const char **ret_culprit);
