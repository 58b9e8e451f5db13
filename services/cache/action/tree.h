/* All that a step has done to files, as one artifact.
 *
 * A step may leave many thousands of files. Stored as one, they take one look-up, one checksum and
 * one download, and the stores need know nothing of steps.
 *
 * The artifact is "KILNTREE", the version 1 in a byte, the size of the manifest in 8 bytes, the
 * manifest, and the contents of the files in its order. The manifest has the start and the changes
 * in the encodings of buffer.h, each directory before what is in it. */
#pragma once

#include <sys/stat.h>

#include "libs/base/buffer.h"
#include "libs/base/checksum.h"
#include "libs/base/vector.h"

enum {
    MAX_CHANGES = 100000,
};

/* These numbers are stored. */
enum change_kind {
    CHANGE_FILE,
    CHANGE_DIRECTORY,
    CHANGE_SYMLINK,
    CHANGE_HARD_LINK, /* to a file among the earlier changes */
    CHANGE_REMOVAL,   /* of a file or a symbolic link */
    CHANGE_DIRECTORY_REMOVAL,
    CHANGE_DIRECTORY_TIME, /* of one that was there, and whose names have changed */
    CHANGE_KIND_COUNT,
};

/* What must be in a change's place. The daemon has checked that, but another step may have come
 * between, as when two append to one file. These numbers are stored. */
enum old_state {
    OLD_ANY,
    OLD_ABSENT,
    OLD_CONTENT,
    OLD_SAME_FILE, /* in a tree that takes changes back: the step has written into the file */
    OLD_STATE_COUNT,
};

struct change {
    const char *path; /* absolute, without symbolic links */
    enum change_kind kind;
    uint32_t mode;
    /* Its place, from 1, in the order of the mtimes that came from the clock. Equal times have one
     * rank. It is 0 for a time that the step chose or kept. */
    uint32_t rank;
    uint32_t turn; /* in the order in which the step gave names, and took them away */
    int64_t mtime_ns;
    uint64_t size;      /* of a file */
    const char *target; /* of a symbolic link */
    uint32_t original;  /* of a hard link: the index of the file */
    enum old_state old;
    struct checksum old_content;
    uint64_t offset; /* of a file's content; not stored */
};

/* Zero is an empty one. AUTO(tree) releases one. */
struct tree {
    int64_t start_ns; /* of the step, by the clock that stamps files */
    VECTOR(struct change) changes;
    struct buffer manifest; /* after tree_read, the changes point into it */
};

void tree_cleanup(struct tree *tree);

/* Writes all that comes before the contents. */
int tree_write_head(const struct tree *tree, int fd);
/* Returns -EBADMSG unless it is well-formed. */
int tree_read(int fd, struct tree *ret);

/* Where a result from another machine may write: beneath `directory`, and at or beneath each of the
 * `outputs`, which are absolute paths that end in NUL. */
struct confinement {
    const char *directory;
    struct span outputs;
};

/* The path of the first change that lies elsewhere, is in a .git, or has a mode such as setuid;
 * or NULL. */
const char *tree_find_escape(const struct tree *tree, const struct confinement *confinement);

/* Whether the file has no more to it than a change says: it is the user's, in the group that a new
 * file would get, and has no extended attributes. `status` is from lstat. */
bool tree_can_reproduce(const char *path, const struct stat *status);

/* Whether it has large holes, which a tree would fill. */
bool tree_is_sparse(const char *path, const struct stat *status);

/* Zero if the file cannot be read. */
struct checksum tree_checksum_content(int fd);

/* Copies `size` bytes at `offset` to the position of `to`. Returns -ENODATA if there are fewer. */
int tree_copy_content(int from, uint64_t offset, uint64_t size, int to);
