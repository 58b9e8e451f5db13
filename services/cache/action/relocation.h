/* A relocation maps the roots of the checkout that made an entry to those of the checkout that
 * wants it. To relocate a path or a text is to replace each old root in it by the new one. */
#pragma once

#include "services/cache/action/root.h"

/* A root that is the same in both has a NULL path in both. `uses` are those of both together. */
struct relocation {
    struct roots from;
    struct roots to;
};

/* Visits the roots that differ between the two checkouts. */
#define FOR_EACH_RELOCATED(root, roots)                                                         \
    for (const struct root *root = (roots).items; root < (roots).items + (roots).count; root++) \
        if (root->path)

/* Returns false if they are not two checkouts of one shape. */
bool relocation_init(struct relocation *relocation, const struct roots *from,
                     const struct roots *to);

/* The path as it is in the other checkout; NULL when out of memory. */
const char *relocate_path(const struct relocation *relocation, const char *path,
                          struct arena *arena);
/* Appends `text` with each root replaced. */
void relocate_text(const struct relocation *relocation, struct span text, struct buffer *out);
