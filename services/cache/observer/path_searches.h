/* Recognizes a run's searches along PATH, for action/path_search.h.
 *
 * A search is a series of looks at one name in PATH's directories, from the first onwards. A look
 * that a tool makes for another reason may pass for a step. That only adds a condition, since the
 * paths of the steps remain inputs. */
#pragma once

#include "libs/base/arena.h"
#include "libs/base/buffer.h"

struct path_searches {
    struct arena arena;
    const char **directories; /* NULL if one is relative, or ends in two slashes */
    size_t directory_count;
    struct buffer searches;
};

/* `value` is PATH's, or NULL. */
void path_searches_init(struct path_searches *searches, const char *value);
void path_searches_cleanup(struct path_searches *searches);

/* A process is about to test or execute `path`. Returns true if that is a step, and finds nothing.
 */
bool path_searches_step(struct path_searches *searches, const char *path);

/* If not, the run depends on PATH's whole value. */
bool path_searches_are_known(const struct path_searches *searches);
/* The first directory that exists, or NULL. */
const char *path_searches_first(const struct path_searches *searches);
void path_searches_encode(const struct path_searches *searches, struct buffer *out);
