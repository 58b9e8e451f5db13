/* What a program can learn by opening, examining or executing a file. That depends on the program,
 * most of all for the file's time: see time_use.h. */
#pragma once

#include "services/cache/observer/step/reads.h"

void step_read(struct step_recorder *step, struct path_node *node);
/* By stat. */
void step_examine(struct step_recorder *step, struct path_node *node);
/* With its interpreters. Returns the program's node, or NULL. */
struct path_node *step_execute(struct step_recorder *step, struct named_path path);

/* A program has started, and may examine a file that the shell has opened for it. */
void step_read_standard_input(struct step_recorder *step);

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
