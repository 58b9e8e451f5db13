/* The part of the file system that a run has touched, resolved the way the kernel does it.
 *
 * A node keeps what lstat said when the path was first named, which is before the tool's own call.
 * The daemon looks again after the run. If both agree, the tool saw the same in between. */
#pragma once

#include <limits.h>
#include <sys/types.h>
#include <uthash.h>

#include "libs/base/arena.h"
#include "libs/base/checksum.h"
#include "libs/base/digest.h"
#include "services/cache/action/root.h"
#include "services/cache/action/stamp.h"

/* For which libraries a host searches a directory. */
enum {
    SEARCH_DIRECT = 1 << 0,
    SEARCH_INDIRECT = 1 << 1,
};

struct path_node {
    const char *path; /* absolute, without symbolic links */
    struct path_node *parent;
    struct path_node *children;
    struct path_node *next; /* in order of creation, so parents come first */
    UT_hash_handle hh;

    int error; /* of lstat, negative; else `stamp` holds */
    struct stamp stamp;
    const char *target; /* of a symbolic link */
    bool unstable;      /* someone else changed it, or could have without a trace */

    bool may_be_unsettled; /* see path_tree_settle */

    bool needed;     /* the run depends on it */
    bool read;       /* or tried to */
    bool is_guarded; /* a change from here on will show, even if it leaves the stamp alone */
    bool listed;
    bool is_locale;
    bool is_asked_for;      /* by other code than a tool's, which then knows what was there */
    unsigned flags;         /* of input_set.h */
    struct checksum status; /* of file_status.h */
    bool cleared;           /* the run tried to remove it while it was absent */
    pid_t prober;           /* the latest process to ask what is there */
    uint32_t index;         /* among the inputs */

    struct root *root; /* if it is one of the checkout's */

    /* For a host: see host_run.h. */
    bool listed_for_libraries;
    bool is_library;
    bool is_guest;
    bool is_blind_guest; /* it has been found not to ask for the status of a descriptor */
    unsigned library_search;
    const char *filter;

    /* What was there before the run changed it, if that is an input. */
    struct {
        bool counts;
        bool is_edited; /* its content counts too */
        int error;
        struct stamp stamp;
        struct digest digest; /* also of a file that is only read, if it cannot be armed */
    } before;

    /* Set once the run itself creates, writes or removes it. */
    bool changed_by_run;
    struct {
        bool by_tool;
        bool existed;       /* before that */
        bool temporary;     /* created exclusively, so under a name of the run's choosing */
        bool kept_old;      /* opened so that what was in it would have stayed */
        bool in_place;      /* written into, whatever was there */
        bool is_final;      /* its writer has exited, and `stamp` is from then */
        bool removed;       /* the last thing that the run did to it */
        bool mode_set;      /* by a chmod; else `mode` is what it was created with */
        bool mode_is_hosts; /* by a host's own mkdir or chmod, which ignores the old mode */
        bool is_lock;       /* see OUTPUT_LOCK */
        bool times_set;
        mode_t mode;
        pid_t writer;
        int64_t size; /* just after the latest open or rename; -1 if that is not known */
        int pin_fd;   /* keeps the inode's number from being reused; 0 if none */
    } made;

    /* For a step: see step/recorder.h. */
    struct {
        bool is_known;       /* the step has learnt whether anything was there */
        bool is_measured;    /* and its size */
        bool is_touched;     /* a directory whose times or owner it has set */
        int time_looks;      /* at its mtime, but for those that had another purpose */
        bool is_configured;  /* examined by a program of tools/configurers.h */
        bool is_replaced;    /* it is among the changes */
        mode_t blind_mode;   /* of the file that first took its place, whatever was there; or 0 */
        const char *target;  /* of the symbolic link that was there */
        uint64_t saved_at;   /* where the old content is kept, from 1; or 0 */
        bool is_appended_to; /* by its first opening */
        bool was_own;        /* a tree could give its first state the same owner and attributes */
        bool is_plain;       /* and the same links and holes */
        bool is_moved;       /* in its first state */
        bool is_left_alone;  /* when the step is taken back */
        uint32_t turn;       /* as in a change */
        struct digest names;
        enum {
            OPENING_NONE,
            OPENING_KEEPS,
            OPENING_EMPTIES
        } first_opening;  /* while under way */
        bool is_compared; /* by a program that is known to, so no look is discounted */
        bool is_shared;   /* a directory that `mkdir -p` has made, as other jobs may do too */
        bool was_missed;  /* before that, the step had seen that it was absent */
        struct {
            bool is_known;
            bool is_present;
            uint64_t inode;
            mode_t mode;
        } left; /* by the step's latest change */
        /* Of the first state, once it is changed. */
        struct checksum content;
        uint64_t ownership;
    } step;
};

struct path_tree {
    const struct disk *disk;
    struct arena arena;
    struct path_node *root;
    struct path_node *last;
    size_t count;
    struct roots roots;
};

int path_tree_init(struct path_tree *tree, const struct disk *disk);
/* Call it before the first walk. The paths must outlive the tree. */
int path_tree_set_roots(struct path_tree *tree, const struct roots *roots);
void path_tree_cleanup(struct path_tree *tree);

struct resolution {
    /* Where the walk ended; NULL if it entered /proc, /sys or /dev, as `virtual_path`. */
    struct path_node *node;
    bool complete;         /* `node` is the last component, not an obstacle on the way */
    bool followed;         /* the last component was a symbolic link */
    struct root *via_root; /* the root whose own path the walk began with, if any */
    char virtual_path[PATH_MAX];
};

/* Walks `path` from `base`, and marks the links and ".." steps on the way as needed, and a root
 * that it leaves or enters sideways. Marking the end is up to the caller. Fails only past a limit
 * or out of memory. */
int path_tree_resolve(struct path_tree *tree, struct path_node *base, const char *path, bool follow,
                      struct resolution *ret);

/* One step of a walk, which follows no link. Returns NULL past a limit or out of memory. */
struct path_node *path_tree_child(struct path_tree *tree, struct path_node *parent,
                                  const char *name);

/* Looks at the node anew, and waits out the clock tick of its last change if that is short. */
void path_tree_look(struct path_tree *tree, struct path_node *node, bool settle);

/* Waits out the clock tick of a file's last change, so that any later one shows in its stamp. Call
 * it before the run can learn more of the file than that stamp. By the time that a compiler opens a
 * source that has just been written, the tick is mostly over. */
void path_tree_settle(const struct path_tree *tree, struct path_node *node);
/* Marks the node and the directories above it. */
void path_node_need(struct path_node *node);

static inline bool path_node_is(const struct path_node *node, mode_t type) {
    return node->error == 0 && (node->stamp.mode & S_IFMT) == type;
}
