/* All that one run of a compiler depended on, beside its command.
 *
 * The inputs form a tree of paths without symbolic links: input 0 is "/", and each other one comes
 * after its parent directory. A path that the compiler named is there with every link and directory
 * that it led through. */
#pragma once

#include "libs/base/arena.h"
#include "libs/base/buffer.h"
#include "libs/base/checksum.h"
#include "libs/base/digest.h"
#include "services/cache/action/root.h"
#include "services/cache/action/stamp.h"

/* The numbers of these enums are stored. */
enum input_kind {
    INPUT_ABSENT,
    INPUT_DENIED, /* its directory may not be searched */
    INPUT_DIRECTORY,
    INPUT_LISTING, /* a directory that was read: its names count, or those that `filter` admits */
    INPUT_SYMLINK, /* its target counts */
    INPUT_PROBED,  /* looked at, not opened: mode and size count */
    INPUT_FILE,    /* content and execute bits count */
    INPUT_LOADER_CACHE, /* what it says of the libraries in `filter` counts: see loader_cache.h */
    /* These two are for steps. */
    INPUT_PRESENT,     /* only its type and its mode count */
    INPUT_REPLACEABLE, /* it was written over unseen: it may be absent, or a file of this mode */
    INPUT_KIND_COUNT,
};

/* Circumstances that matter to only some runs, and so are not part of the command's key. */
enum condition {
    /* No variables but those listed, and the same host, user and limits: it is not known which of
     * them some program has read. */
    CONDITION_ENVIRONMENT,
    CONDITION_TERMINAL, /* what stdout and stderr are: the run printed something */
    CONDITION_UMASK,    /* the run used umask or chmod */
    CONDITION_PROCESSOR,
    CONDITION_STACK, /* `ulimit -s`: the run started a thread whose stack is as large as that */
    /* The locale's variables, for the outputs and for what the run printed. Both have one value,
     * which is stored even if neither counts: see daemon/validate/locale.h. */
    CONDITION_LOCALE,
    CONDITION_LOCALE_OF_TEXT,
    CONDITION_COUNT,
};

/* Lower limits than these are part of a command's key. A run that has needed more depends on
 * CONDITION_ENVIRONMENT. So higher limits, which differ between machines, cost no hits. */
enum {
    USUAL_STACK_BYTES = 8 << 20,
    USUAL_DESCRIPTOR_COUNT = 1024,
};

enum input_flag {
    INPUT_IS_PROGRAM = 1 << 0, /* it was executed, or is a link to what was */
    INPUT_IS_EDITED = 1 << 1,  /* the run went on to change it; this is how it was before */
    INPUT_MTIME_COUNTS = 1 << 2,
    INPUT_LACKS_DIGEST = 1 << 3, /* it may be known by the stamp: see toolchain_digests.h */
    /* See file_status.h for these four. */
    INPUT_OWNER_COUNTS = 1 << 4, /* with its mode */
    INPUT_STAMP_COUNTS = 1 << 5, /* as well as those */
    INPUT_IS_UNREAD = 1 << 6,
    INPUT_MAY_NAME_UNREAD = 1 << 7,
    INPUT_IS_FOR_TEXT = 1 << 8, /* a part of the locale, which only diagnostics depend on */
    INPUT_IS_VIA_ROOT = 1 << 9, /* it was looked for by an absolute path through a root */
    /* These three are for steps. */
    INPUT_MODE_COUNTS = 1 << 10,      /* all of it, and of a directory too */
    INPUT_ORDER_COUNTS = 1 << 11,     /* see file_order.h */
    INPUT_OWNERSHIP_COUNTS = 1 << 12, /* see ownership.h */
    INPUT_HAS_STATUS = INPUT_OWNER_COUNTS | INPUT_ORDER_COUNTS | INPUT_OWNERSHIP_COUNTS,
};

/* A variable that the run read. */
struct variable {
    const char *name;
    struct checksum value; /* zero if unset; the daemon fills it in */
    bool holds_root;       /* scratch of a relocation */
};

struct conditions {
    struct checksum values[CONDITION_COUNT];
};

enum {
    MAX_INPUTS = 200000,
    MAX_VARIABLES = 10000,
};

struct input {
    const char *path;
    union {
        const char *target; /* of a symbolic link */
        const char
            *filter; /* of a listing: see host_rules in tools/tool.h. NULL admits all names */
    };
    struct stamp stamp;
    struct digest digest;   /* of a file or a listing; the daemon fills it in */
    struct checksum status; /* under INPUT_HAS_STATUS */
    uint32_t parent;
    uint32_t duplicate_of; /* the nearest earlier file with the same text, or 0 */
    uint16_t flags;
    uint8_t kind;
    /* While `stamp` stays the same, so does the content or the set of names. */
    bool stat_proves_unchanged;
    /* Scratch of the check in progress: the stamp proved the directory unchanged this time. */
    bool unchanged;
};

struct input_set {
    struct input *inputs;
    uint32_t count;
    uint32_t source;   /* the index of the file being compiled, or 0 */
    unsigned relevant; /* a bit for each condition that counts */
    struct conditions conditions;
    uint64_t tools; /* those that took part: a tool_set of tools/table.h */
    bool is_step;   /* then no tool's rules apply: see observer/step/recorder.h */
    struct variable *variables;
    uint32_t variable_count;
    struct roots roots;
    struct checksum duplicates; /* which equal files share an inode or an mtime */
    /* See file_status.h for these two. */
    struct checksum unread_order;
    struct span comparisons;
    struct span searches; /* see path_search.h */
};

void input_set_encode(const struct input_set *set, struct buffer *out);
/* Allocates from `arena`. Fails the cursor if the tree is not well-formed. */
void input_set_decode(struct cursor *in, struct arena *arena, struct input_set *ret);

void stamp_encode(const struct stamp *stamp, struct buffer *out);
struct stamp stamp_decode(struct cursor *in);

static inline bool input_is_directory(const struct input *input) {
    return input->kind == INPUT_DIRECTORY || input->kind == INPUT_LISTING;
}
