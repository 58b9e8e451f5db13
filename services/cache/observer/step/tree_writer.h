/* Makes a tree (action/tree.h) of what a step has changed. */
#pragma once

#include "services/cache/observer/step/recorder.h"

/* Looks at each path that the step has changed, and marks those that are not as they were. */
void step_find_changes(struct step_recorder *step);

static inline struct path_node *next_replaced(struct path_node *node) {
    while (node && !node->step.is_replaced)
        node = node->next;
    return node;
}

#define FOR_EACH_REPLACED(node, recorder)                                     \
    for (struct path_node *node = next_replaced((recorder)->tree.root); node; \
         node = next_replaced(node->next))

/* Returns false if a tree cannot say it. */
bool step_describe_change(const char *path, struct path_state from, struct path_state to,
                          struct change *ret);
/* Returns a descriptor to which the contents are to be written. */
int step_create_tree_file(const struct tree *tree, const char *path);

/* These follow step_find_changes, and refuse the step if they fail. */
void step_describe_changes(struct step_recorder *step, struct tree *ret);
void step_write_tree(struct step_recorder *step, const struct tree *tree, const char *path);
