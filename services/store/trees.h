/* The two ways in which the API stores a directory with all that is below it. */
#pragma once

#include "services/store/cas.h"

/* `directory` lasts until it returns, and is NULL for one that is missing. */
typedef int tree_visitor(void *context, const struct blob_id *id, const RE(Directory) *directory,
                         struct error *err);

/* Each Directory is a blob of its own. Visits each distinct one once, the root first, in an order
 * that depends only on what is stored. */
int tree_walk_blobs(const struct instance *instance, const struct blob_id *root,
                    tree_visitor *visit, void *context, struct error *err);

/* All of them are in one Tree blob, which may have any size. `id` is always that blob's. */
int tree_walk_message(const struct instance *instance, const struct blob_id *tree,
                      tree_visitor *visit, void *context, struct error *err);
