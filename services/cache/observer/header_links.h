/* The symbolic links that gcc follows to a system header, and that no observed call shows.
 *
 * gcc resolves such a header's path with realpath, and opens the result if it is shorter. Stopping
 * at each readlink of that costs 8% of a C++ build. Instead, before gcc reads a file, every name
 * that the file could include is resolved here against every directory that gcc searches, which
 * marks the links on the way. Names in branches that are never taken only add a few needless
 * inputs. */
#pragma once

#include "libs/base/buffer.h"
#include "services/cache/observer/path_tree.h"

/* Zero is a run in which gcc's compiler proper has not started. */
struct header_links {
    pid_t compiler;
    struct buffer directories; /* that it searches */
    struct buffer arguments;   /* the compiler's, until the directories are known */
    struct buffer content;     /* kept from file to file */
    struct header_name *names; /* resolved already */
};

void header_links_cleanup(struct header_links *links);

void header_links_start(struct header_links *links, pid_t compiler, struct span arguments);
/* The compiler has looked at a directory, as it does for each on its search path. */
void header_links_add_directory(struct header_links *links, struct path_tree *tree,
                                struct path_node *node, const char *spelling);
/* The compiler is about to read a file for the first time. Fails only past a limit. */
int header_links_scan(struct header_links *links, struct path_tree *tree, struct path_node *file);
/* The compiler has looked for a path in vain, which often gives away a name that macros made. */
int header_links_add_miss(struct header_links *links, struct path_tree *tree, const char *path);
