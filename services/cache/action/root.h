/* The top directories of a checkout: of its sources, and of its build if that lies elsewhere. An
 * entry can serve another checkout by putting that one's roots in the place of its own.
 *
 * The directory of a build system's probe counts as a checkout. And a temporary name of an output,
 * such as cmTC_4f2a1, counts as a root too: it is marked in the command, searched for and replaced
 * in the same way. It is a part of one path component, and so lies above nothing.
 *
 * A tool's home is a root as well: a directory outside the checkout that each user has at a place
 * of their own, such as a toolchain or the sources of dependencies. */
#pragma once

#include "libs/base/arena.h"
#include "libs/base/buffer.h"

enum {
    MAX_HOMES = 3,
    /* With a checkout's two directories, and the names of an output and of a depfile. */
    MAX_ROOTS = MAX_HOMES + 4,
};

/* How a run used a root. These numbers are stored. */
enum root_use {
    /* By its command. */
    ROOT_IN_FLAG = 1 << 0,     /* some flag may put it, or a hash of it, into the output */
    ROOT_MAPPED = 1 << 1,      /* a prefix map hides it from __FILE__ and its kin */
    ROOT_PART_MAPPED = 1 << 2, /* a prefix map hides only its start */
    /* By its calls. */
    ROOT_IN_SOURCE_PATH = 1 << 3, /* a source below it was read by its absolute path */
    ROOT_LEFT = 1 << 4,           /* by ".." */
    ROOT_ENTERED = 1 << 5,        /* by some other spelling than its own */
    ROOT_KNOWN_TO_MACRO = 1 << 6,
    /* By its outputs: known from rustc's flags, or of an entry that has been to a shared store. */
    ROOT_IN_OUTPUT = 1 << 7,
    /* By its command. */
    ROOT_DEBUG_MAPPED = 1 << 8, /* a prefix map hides it from debug information */
    /* By its calls. */
    ROOT_IN_VARIABLE = 1 << 9, /* a crate read a variable that holds it */
    ROOT_RESOLVED =
        1 << 10, /* gcc asked for the real path of a header that it knew by a relative one */
    /* Its sources have been shown to do nothing with it: see expansion_check.h. */
    ROOT_PROVEN = 1 << 11,
    /* By its command, which only preprocesses: text has the root whole, or not at all. */
    ROOT_ONLY_PREPROCESSED = 1 << 12,
    /* By its command, which prints its output where the diagnostics go. */
    ROOT_PRINTED_AMONG_DIAGNOSTICS = 1 << 13,
    /* It is a tool's home, and holds neither the source nor the working directory. */
    ROOT_IS_HOME = 1 << 14,
    /* By its command, which has a flag that is not known to be blind to paths. */
    ROOT_UNDER_UNKNOWN_FLAG = 1 << 15,
    /* By its failure: the tool refused a flag, and so acted on none. */
    ROOT_FLAGS_REFUSED = 1 << 16,
    /* With ROOT_IN_OUTPUT, of an entry in a shared store: a prefix map would not be enough. */
    ROOT_BEYOND_REMAP = 1 << 17,
};

struct root {
    const char *path; /* absolute, without symbolic links, and never "/"; or a temporary name */
    unsigned uses;
};

static inline bool root_is_name(const struct root *root) {
    return root->path && root->path[0] != '/';
}

/* None lies in another. The checkout's directories come first, then homes, then names. */
struct roots {
    size_t count;
    struct root items[MAX_ROOTS];
};

void roots_encode(const struct roots *roots, struct buffer *out);
/* The paths are copied to `arena`, or point into the input if that is NULL. */
void roots_decode(struct cursor *in, struct arena *arena, struct roots *ret);

/* The first place in `text` that holds the root's path, other than as the start of a longer name;
 * or NULL. A temporary name is found wherever it stands. */
const char *root_find(const char *root, struct span text);

/* Whether `text` holds the start of the root's path, and then a backslash in the place of a space,
 * an apostrophe or a character beyond ASCII. */
bool root_is_escaped_in(const char *root, struct span text);
/* And has no space. */
bool root_is_ascii(const char *root);

/* The same roots, with NULL for the path of each directory, or else of each name. */
struct roots roots_keep_names(struct roots roots);
struct roots roots_keep_directories(struct roots roots);

/* The index of the root that `path` lies in, or -1. A NULL root is passed over. */
int roots_index_above(const struct roots *roots, const char *path);

/* root_find for several roots, of which it also gives the index. A NULL root is passed over. */
const char *roots_find(const struct roots *roots, struct span text, size_t *ret_index);
