/* What the recorder must know of rustc in particular. */
#pragma once

#include "libs/base/buffer.h"
#include "services/cache/action/input_set.h"
#include "services/cache/observer/path_tree.h"

/* Zero is a run in which nothing has happened yet. */
struct rust_run {
    /* It has opened its source. Until then no code of the user's can have had a say. */
    bool has_begun;
    bool has_macros;
    bool walks_environment;
};

/* These fail only past a limit. */

/* Marks the directories that these arguments name with -L. */
int rust_run_add_search_paths(struct path_tree *tree, struct path_node *directory,
                              struct span arguments);
/* Gives each directory that was searched for crates its filter. */
int rust_run_set_filters(struct path_tree *tree);

/* rustc is about to read a file for the first time. */
void rust_run_add_file(struct rust_run *run, struct path_node *file);

/* The standard library asks for the size of each file that it reads. Other code can get at the rest
 * of that answer only through a function that is in a macro's library only if it is used. */
bool rust_run_can_stat_descriptor(const struct path_tree *tree);
