/* The talk between kiln-cc and kiln-cache. It is not gRPC because loading that takes longer than
 * ten hits. It is private: both ends come from one build, and any other version is refused.
 *
 * A frame is "KC", the version, the type, the body's size in 4 bytes, and the body. A connection
 * carries one exchange:
 *
 *     LOOKUP (query)    -> MISS, or HIT (result) -> DELIVERED (delivery)
 *     SEARCH (search)   -> MISS (cause, notice), or the same HIT
 *     STORE (record)    -> DONE (cause, which tells whether it was stored)
 *     UNCACHED (miss)   -> DONE
 *     AUDITED (audit)   -> DONE
 *     UNSHARE (path)    -> DONE
 *     WATCH (run, path, whether it was renamed) -> DONE
 *     DIGEST (path, stamp) -> DONE (digest), or MISS if the file has changed
 *     BUILD_BEGINS, BUILD_ENDS (notice) -> DONE
 *     PING              -> DONE
 *
 * LOOKUP is the quick way to an ordinary hit. SEARCH follows if that brought none: it also tries
 * cold files, other checkouts and the shared store, and finds the cause. The notice, unless it is
 * empty, tells the user why that store is of no use. Before it answers, the daemon may ask, once
 * for each kind of expansion:
 *
 *     EXPAND (kind)     -> EXPANDED (expansion.h, or nothing if the compiler failed)
 *
 * Any request may get REFUSED (text) instead, which the launcher passes on to the user. */
#pragma once

#include "services/cache/action/cause.h"
#include "services/cache/action/input_set.h"
#include "services/cache/action/result.h"

enum {
    PROTOCOL_VERSION = 10,
    MAX_FRAME_BYTES = 128 << 20,
};

enum frame_type {
    FRAME_LOOKUP,
    FRAME_MISS,
    FRAME_HIT,
    FRAME_DELIVERED,
    FRAME_STORE,
    FRAME_UNCACHED,
    FRAME_UNSHARE,
    FRAME_PING,
    FRAME_DONE,
    FRAME_REFUSED,
    FRAME_SEARCH,
    FRAME_DIGEST,
    FRAME_WATCH,
    FRAME_EXPAND,
    FRAME_EXPANDED,
    FRAME_AUDITED,
    FRAME_BUILD_BEGINS,
    FRAME_BUILD_ENDS,
};

struct channel {
    int fd; /* does not block */
    /* Waits for poll's `events`. Returns a negative errno to give up. */
    int (*wait)(struct channel *channel, short events);
};

int channel_send(struct channel *channel, enum frame_type type, struct span body);
/* Replaces `body`, and returns the frame's type; -EPROTO for another version; -EPIPE at the end. */
int channel_receive(struct channel *channel, struct buffer *body);

/* Tells processes apart that mean different files by one path. */
struct view {
    uint64_t root_mount;
    uint64_t root_inode;
};
int view_of_self(struct view *ret);

struct query {
    struct view view;
    /* All that goes into the key, as strings: the tool's path, the directory, its spelling in $PWD,
     * the arguments, a zero, and the keyed variables. */
    struct span command;
    struct span environment; /* every NAME=VALUE, each ending in NUL */
    struct conditions conditions;
    bool discards_text; /* stdout and stderr are both /dev/null */
    bool wants_inputs;  /* a HIT is to have the entry's input set behind the result */
    /* The command's source, or else its first input file, as it spells that; or empty. */
    const char *operand;
    struct span input;            /* a source on standard input, which takes the operand's place */
    struct digest operand_digest; /* the daemon fills it in: see query_key in entry_source.h */
    /* Under `kiln build`, the daemon adds the command's files to that build's log. Else it is 0. */
    uint64_t command_id;
    const char *build_directory;
    struct span outer_steps; /* the query_step_id of each step around it, the outermost first */
};
void query_encode(const struct query *query, struct buffer *out);
struct query query_decode(struct cursor *in);
const char *query_directory(const struct query *query);
/* What the commands inside a step know it by. It is the same for each run of the step. */
static inline uint64_t query_step_id(const struct query *query) {
    return checksum_short(query->command);
}
/* In PATH_MAX bytes, as an absolute path. Returns false if there is none. */
bool query_locate_operand(const struct query *query, char *ret);

/* A command that ran, for `kiln cache why`. Paths are absolute, or empty. */
struct miss {
    const char *tool;
    const char *source;
    const char *output;
    struct cause cause;
    uint64_t duration_ns;
};
void miss_encode(const struct miss *miss, struct buffer *out);
void miss_decode(struct cursor *in, struct miss *ret);

struct search {
    struct query query;
    struct span portable_command; /* the same with marks for its roots; empty if it has none */
    struct roots roots;
    /* By these two it is known, whatever its flags. Either may be empty. */
    const char *subject; /* the path of its source, or the name of an archiver */
    const char *output;
    bool is_read_only;
    struct span output_allowlist; /* of output_allowlist.h */
    const char *path_flag;        /* the first that is not known to be blind to paths, or empty */
    bool has_terminal_width;      /* the tool may fit its diagnostics to one */
};
void search_encode(const struct search *search, struct buffer *out);
struct search search_decode(struct cursor *in);

/* A run to store. */
struct record {
    struct search search;
    struct miss miss;
    int64_t start_ns;        /* by the clock that stamps files */
    uint64_t run_id;         /* under which its outputs were watched (output_watch.h); or 0 */
    struct span observation; /* an input set, then a result without artifacts */
    struct span streams[STREAM_COUNT];
    uint64_t compiler_exec_ns;
    uint64_t include_scan_ns;
    uint64_t elapsed_ns; /* in the launcher so far */
    bool may_link;       /* KILN_HARD_LINK */
    bool reads_input;    /* as in a result */
};
void record_encode(const struct record *record, struct buffer *out);
void record_decode(struct cursor *in, struct record *ret);

/* A hit that has been run again. */
struct audit_report {
    struct search search;
    struct checksum result; /* of the hit's, as it was encoded */
    struct miss miss;       /* its cause is the verdict */
    bool will_be_stored;    /* the fresh run, which is then counted and logged as any other */
};

void audit_report_encode(const struct audit_report *report, struct buffer *out);
void audit_report_decode(struct cursor *in, struct audit_report *ret);

/* A run of `kiln build` that has a shared store. */
struct build_notice {
    const char *directory;
    const char *job;    /* tells its project and its command */
    const char *branch; /* empty for the main one */
    struct span environment;
};

void build_notice_encode(const struct build_notice *notice, struct buffer *out);
struct build_notice build_notice_decode(struct cursor *in);

enum delivery_outcome {
    DELIVERY_DONE,
    DELIVERY_DAMAGED,  /* a stored file is missing or wrong */
    DELIVERY_DECLINED, /* the outputs' places are such that the tool had better run */
    DELIVERY_BROKEN,   /* a step's tree is in place in part, so the step cannot run either */
    DELIVERY_AUDITED,  /* the tool is to run all the same */
};

/* The launcher's part of a hit. Sent as it lies in memory. */
struct delivery {
    uint64_t outcome;
    uint64_t reflink_count;
    uint64_t hard_link_count;
    uint64_t copy_count;
    uint64_t spare_count; /* of those copies */
    uint64_t parse_args_ns;
    uint64_t build_context_ns;
    uint64_t artifact_lookup_ns;
    uint64_t write_output_ns;
    uint64_t total_ns;
    uint64_t compile_ns;
    uint64_t has_waited;                    /* for another launcher with the same command */
    uint8_t wanted_spares[MAX_OUTPUTS / 8]; /* a bit for each output */
};

static inline void delivery_ask_for_spare(struct delivery *delivery, size_t output) {
    delivery->wanted_spares[output / 8] |= 1U << output % 8;
}

static inline bool delivery_asks_for_spare(const struct delivery *delivery, size_t output) {
    return delivery->wanted_spares[output / 8] & 1U << output % 8;
}

static inline uint64_t delivery_saved_ns(const struct delivery *delivery) {
    return delivery->compile_ns > delivery->total_ns ? delivery->compile_ns - delivery->total_ns
                                                     : 0;
}
