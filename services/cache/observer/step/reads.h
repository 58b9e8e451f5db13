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

void step_read(struct step_recorder *step, struct path_node *node);
/* By stat. */
void step_examine(struct step_recorder *step, struct path_node *node);
void step_list(struct step_recorder *step, struct path_node *node);
/* With its interpreters. Returns the program's node, or NULL. */
struct path_node *step_execute(struct step_recorder *step, struct named_path path);

/* The caller reads or writes this descriptor. */
void step_use_descriptor(struct step_recorder *step, int fd);
/* The index of the inherited descriptor that it is a copy of, or -1. */
int step_find_inherited(const struct step_recorder *step, int fd);

/* It opens a directory, to list it or to work in it. */
void step_open_directory(struct step_recorder *step, struct path_node *node);
/* Call it for any file that is opened. Python examines a module twice before it reads the bytecode,
 * and once more to write that. Those looks decide only whether it compiles the module anew. */
void step_open_bytecode(struct step_recorder *step, struct named_path named, bool writes);

/* A time of an output that is not the clock's. If it is a copy of an input's, as under cp -p, that
 * one counts exactly. */
void step_note_set_time(struct step_recorder *step, int64_t mtime_ns);
/* It may compare the time of a file that it has changed. That is newer than every input, unless it
 * was set, as by tar. Then the times of all compared inputs count exactly. */
void step_compare_own_file(struct step_recorder *step, const struct path_node *node);
