/* What the recorder must know of rustc in particular. */
#pragma once

#include "libs/base/buffer.h"
#include "services/cache/common/input_set.h"
#include "services/cache/observer/path_tree.h"

/* Zero is a run in which nothing has happened yet. AUTO(rust_run) releases one. */
struct rust_run {
    /* It has opened its source. Until then no code of the user's can have had a say. */
    bool has_begun;
    bool has_macros;
    bool walks_environment;
    struct buffer variables; /* struct variable */
};

void rust_run_cleanup(struct rust_run *run);

/* These fail only past a limit. */

/* Marks the directories that these arguments name with -L. */
int rust_run_add_search_paths(struct path_tree *tree, struct path_node *directory,
                              struct span arguments);
int rust_run_add_variable(struct rust_run *run, struct arena *arena, const char *name);
/* Gives each directory that was searched for crates its filter. */
int rust_run_set_filters(struct path_tree *tree);

/* rustc is about to read a file for the first time. */
void rust_run_add_file(struct rust_run *run, struct path_node *file);
