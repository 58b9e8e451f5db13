/* What the recorder keeps about a host: a tool that searches directories for libraries, and runs
 * some of them, its guests, in its own process. rustc is one, with its procedural macros.
 *
 * A host lists such a directory while other compiles write there, but uses only the files of the
 * libraries that it looks for. So the listing gets a filter, and only the names that pass
 * it count. */
#pragma once

#include "services/cache/observer/path_tree.h"
#include "services/cache/tools/tool.h"

/* Zero is a run in which nothing has happened yet. */
struct host_run {
    /* It has opened its source. Until then no code of the user's can have had a say. */
    bool has_begun;
    bool has_expanded; /* and now no code of the user's has a say any more */
    bool has_guests;
    bool walks_environment;
};

/* These two fail only past a limit. */

/* Marks the directories that these arguments name for the search. */
int host_run_add_search_paths(const struct host_rules *host, struct path_tree *tree,
                              struct path_node *directory, struct span arguments);
/* Gives each directory that was searched its filter. */
int host_run_set_filters(const struct host_rules *host, struct path_tree *tree);

/* The host is about to read a file for the first time. */
void host_run_add_file(const struct host_rules *host, struct host_run *run, struct path_node *file);

/* Whether any guest can learn more of an open file than its size. */
bool host_run_can_stat_descriptor(const struct host_rules *host, const struct path_tree *tree);
