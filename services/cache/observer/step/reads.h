/* What a step learns of paths. Each function is called before the kernel acts on the call. */
#pragma once

#include "services/cache/observer/ignored.h"
#include "services/cache/observer/step/recorder.h"

enum knowledge {
    KNOWS_PRESENCE, /* with the type and the mode */
    KNOWS_SIZE,
    KNOWS_CONTENT,
};

/* Returns the node at the end of the path. Returns NULL if there is no more to record: the walk has
 * met an obstacle, which then is an input, or the path is a device or a file of /proc. */
struct path_node *step_resolve(struct step_recorder *step, struct named_path named,
                               enum access access);

/* The step learns so much of what is at the path now. */
void step_learn(struct step_recorder *step, struct path_node *node, enum knowledge knowledge);
/* The same for its first state, which it may have left since. */
void step_learn_first_state(struct step_recorder *step, struct path_node *node,
                            enum knowledge knowledge);
/* Hashes the file in its first state, which the daemon will be too late for. */
void step_take_digest(struct step_recorder *step, struct path_node *node);

void step_list(struct step_recorder *step, struct path_node *node);

/* The caller reads or writes this descriptor. */
void step_use_descriptor(struct step_recorder *step, int fd);
/* It only asks about it. Returns whether it is inherited. */
bool step_ask_descriptor(struct step_recorder *step, int fd);
/* Whether it has an inherited descriptor from which it may have read. */
bool step_has_inherited_input(const struct step_recorder *step);
/* The index of the inherited descriptor that it is a copy of, or -1. */
int step_find_inherited(const struct step_recorder *step, int fd);
/* The caller's descriptor that the path stands for, or -1. */
int step_descriptor_named(const struct step_recorder *step, const char *path);
