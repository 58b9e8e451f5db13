/* The log of one build. `kiln build`, the build's programs, the launchers and the cache's daemon
 * all append to it, and kiln-trace reads it.
 *
 * It starts with BUILD_LOG_MAGIC and the version's byte. A record is RECORD_MARK, its type's byte,
 * its body's size in 4 bytes, the body, and that size with each bit inverted, which no record's
 * head can pass for; so after a write that a full disk cut short, a reader can find the next
 * record. A body has its struct's members in order, as buffer.h encodes them. Later versions may
 * add types, and members at the end of a body.
 *
 * Times are of CLOCK_MONOTONIC. Paths are absolute, or empty. The enums' numbers are stored. */
#pragma once

#include "libs/base/buffer.h"
#include "libs/base/mask.h"
#include "libs/build_log/phases.h"

#define BUILD_LOG_MAGIC "KILNBUILD"

enum {
    BUILD_LOG_VERSION = 1,
    BUILD_LOG_HEAD_BYTES = sizeof(BUILD_LOG_MAGIC),
    RECORD_MARK = 0xb7,
    RECORD_HEAD_BYTES = 6,
    RECORD_TAIL_BYTES = 4,
    MAX_RECORD_BYTES = 64 << 20,
};

enum record_type {
    RECORD_BEGIN,
    RECORD_LABEL, /* a key and a value */
    RECORD_START,
    RECORD_PATHS, /* this and the next: see files.h */
    RECORD_FILES,
    RECORD_END,
    RECORD_FINISH,
    RECORD_PROGRAM_START, /* this and the next: see programs.h */
    RECORD_PROGRAM_END,
    RECORD_STORE_USE, /* see store_use.h */
};

struct build_begin {
    uint64_t time_ns;
    uint64_t unix_ns;
    const char *command;
    const char *directory;
    uint64_t core_count;
    uint64_t memory_bytes; /* that the build may use; 0 if not known */
    uint64_t is_profiled;
};

enum action {
    ACTION_QUERY, /* makes nothing, as `gcc --version` */
    ACTION_COMPILE,
    ACTION_CRATE,
    ACTION_LINK,
    ACTION_ARCHIVE,
    /* Of kiln.yaml or `kiln run`. Its source is its script or its program, and it has no output.
     * Other commands may run within it. */
    ACTION_STEP,
    ACTION_COUNT,
};

enum command_flag {
    COMMAND_IS_BUILD_SCRIPT = 1 << 0,
    COMMAND_HAS_FULL_DEBUG_INFO = 1 << 1,
    COMMAND_HAS_LTO = 1 << 2,
    /* rustc cannot make hard links between its incremental directory and its outputs. */
    COMMAND_CANNOT_HARD_LINK = 1 << 3,
    /* The import finds these two. */
    COMMAND_IS_PROBE = 1 << 4,     /* a configure step ran it */
    COMMAND_HOLDS_OTHERS = 1 << 5, /* a step within which commands ran */
};

struct command_start {
    uint64_t id;
    uint64_t time_ns;
    uint64_t action;
    uint64_t flags;
    const char *tool;
    const char *source;
    const char *output;
    const char *crate;   /* its name, and its kind unless it is a library */
    const char *package; /* the directory of a cargo package that has a build script */
    uint64_t pid;        /* the launcher's; older logs end before it */
};

enum outcome {
    OUTCOME_UNFINISHED,
    OUTCOME_HIT,
    OUTCOME_MISS,
    OUTCOME_UNCACHED,
    OUTCOME_COUNT,
};

struct command_end {
    uint64_t id;
    uint64_t time_ns;
    uint64_t outcome;
    uint64_t exit_status; /* as a shell gives it */
    uint64_t flags;
    uint64_t cpu_ns;
    uint64_t peak_bytes;
    uint64_t compile_ns; /* of a hit: what the tool took when it ran */
    uint64_t saved_ns;
    uint64_t metadata_ns; /* how long rustc took to write what dependents wait for; or 0 */
    /* Of its ELF output, if it ran. */
    uint64_t output_bytes;
    uint64_t debug_bytes;
    const char *linker;
    /* Why it was no hit, as in the Cause of cache.proto. */
    const char *cause_kind;
    const char *cause_reason;
    const char *cause_subject;
    const char *cause_text;
    struct phases phases; /* the launcher's */
};

struct build_finish {
    uint64_t time_ns;
    uint64_t exit_status;
    uint64_t is_interrupted;
    uint64_t cpu_ns;
    uint64_t oom_kill_count;
};

/* These append a whole record, with the secrets in its strings masked. The first two go by this
 * process's environment. */
void build_log_put_begin(struct buffer *out, const struct build_begin *begin); /* and the magic */
void build_log_put_label(struct buffer *out, const char *key, const char *value);
void build_log_put_start(struct buffer *out, const struct mask *mask,
                         const struct command_start *start);
void build_log_put_end(struct buffer *out, const struct mask *mask, const struct command_end *end);
void build_log_put_finish(struct buffer *out, const struct build_finish *finish);

/* These read a body. Strings point into it. */
struct build_begin build_log_get_begin(struct cursor *in);
struct command_start build_log_get_start(struct cursor *in);
struct command_end build_log_get_end(struct cursor *in);
struct build_finish build_log_get_finish(struct cursor *in);

/* For the records of other files. The first returns what the second takes. */
size_t build_log_open_record(struct buffer *out, enum record_type type);
void build_log_close_record(struct buffer *out, size_t start);
/* `name` is as for mask_in_place. */
void build_log_put_text(struct buffer *out, const struct mask *mask, const char *name,
                        const char *text);
/* These two cover FIXED_PHASE_COUNTERS. */
void build_log_put_phases(struct buffer *out, const struct phases *phases);
struct phases build_log_get_phases(struct cursor *in);

/* Appends records to the log in a build's directory, with one write. Creates no file. */
int build_log_append(const char *directory, const struct buffer *records);

struct log_record {
    enum record_type type;
    struct span body;
    size_t size; /* with its frame */
};

/* Looks at the record that `bytes` start with. Returns 1; or 0 if it takes `ret->size` bytes to
 * tell; or -EBADMSG if none starts here. */
int build_log_peek(struct span bytes, struct log_record *ret);
