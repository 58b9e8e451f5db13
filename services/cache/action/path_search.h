/* What a run has learnt from PATH: where each of its searches ended.
 *
 * A search is kept as a name, and the directories in which the run looked for it. It holds under
 * another PATH if:
 *
 * 1. Where the name was absent, it still is. The directory itself may be gone, as a virtual
 *    environment's often is.
 * 2. Along the new PATH the name turns up in the same directories, in the same order, up to the one
 *    in which the search ended. What is there is an ordinary input.
 *
 * So more directories on PATH cost no hit, unless one of them has a program that the run wanted. */
#pragma once

#include "libs/base/buffer.h"
#include "services/cache/action/relocation.h"

/* These numbers are stored. */
enum search_end {
    SEARCH_FOUND,
    SEARCH_EXHAUSTED,
    SEARCH_NONE, /* only the first rule applies */
    SEARCH_END_COUNT,
};

/* Appends to an input set's searches: a head, and then its steps. */
void path_search_put_head(const char *name, enum search_end end, size_t step_count,
                          struct buffer *out);
void path_search_put_step(const char *directory, bool is_there, struct buffer *out);

/* Takes the next directory off a value of PATH, and leaves NULL after the last. One final slash
 * is left out, unless it is the root. A second would show in the paths that a tool prints. */
struct span path_search_next_directory(const char **rest);
/* Whether anything is at the path, as far as this user can tell. */
bool path_search_finds(const char *path);

/* Returns false if a search would go another way. `value` is PATH's or NULL, and `directory` is
 * the command's. Gives the name of that search, which points into `searches`. */
bool path_searches_hold(struct span searches, const char *value, const char *directory,
                        const char **ret_name);
/* Appends the name of each search, with its NUL. */
void path_searches_list_names(struct span searches, struct buffer *out);

void path_searches_relocate(const struct relocation *relocation, struct span searches,
                            struct buffer *out);
