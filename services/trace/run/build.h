/* The rows that a run of `kiln build` has beside those of run.h, whose rules hold for them too.
 * Texts are ids of the run's strings, and the enums are those of a build's log. */
#pragma once

#include "libs/build_log/log.h"

/* In the order of their starts. */
struct build_command {
    uint64_t name;
    uint64_t tool;
    uint64_t source;
    uint64_t output;
    uint64_t action;
    uint64_t outcome;
    uint64_t flags;
    uint64_t exit_status;
    uint64_t start_ns;
    uint64_t duration_ns;
    uint64_t lane; /* from 1 */
    uint64_t cpu_ns;
    uint64_t peak_bytes;
    uint64_t saved_ns;
    uint64_t output_bytes;
    uint64_t debug_bytes;
    uint64_t linker;
    uint64_t cause_kind;
    uint64_t cause_reason;
    uint64_t cause_subject;
    uint64_t cause_text;
    uint64_t first_need;
    uint64_t need_count;
    uint64_t id; /* in the log; 0 in runs that are older than this column */
    /* Of its duration; an estimate for a miss. 0 in runs that are older than this column. */
    uint64_t store_wait_ns;
};

static inline uint64_t command_end_ns(const struct build_command *command) {
    return command->start_ns + command->duration_ns;
}

/* Its duration without the wait for the shared store. */
static inline uint64_t command_local_ns(const struct build_command *command) {
    return command->duration_ns > command->store_wait_ns
               ? command->duration_ns - command->store_wait_ns
               : 0;
}

/* Whether a tool did work, rather than the cache. */
static inline bool command_ran(const struct build_command *command) {
    return command->outcome != OUTCOME_HIT && command->action != ACTION_QUERY;
}

/* These numbers are stored. */
enum program_role {
    PROGRAM_OTHER,
    PROGRAM_SCHEDULER, /* runs its children in an order of its own, as make does */
    PROGRAM_CONFIGURE,
    PROGRAM_ROLE_COUNT,
};

/* In the order of their starts. The first is the build's command, and each other lies within the
 * time of an earlier one. */
struct build_program {
    uint64_t name;
    uint64_t command_line;
    uint64_t pattern; /* that a rule of kiln.yaml would have; empty if it is no fit for a step */
    uint64_t role;
    uint64_t parent;  /* plus 1, or 0 */
    uint64_t command; /* likewise: the one that it is */
    uint64_t start_ns;
    uint64_t duration_ns;
    uint64_t cpu_ns;
    uint64_t peak_bytes;
    uint64_t exit_status;
    uint64_t is_unfinished;
    uint64_t folded_count;
    uint64_t folded_ns;
    uint64_t track; /* from 1, or 0 */
    uint64_t track_depth;
};

static inline uint64_t program_end_ns(const struct build_program *program) {
    return program->start_ns + program->duration_ns;
}

/* An earlier command, whose output a command read. */
struct need {
    uint64_t command;
    uint64_t ready_ns; /* after that one's start. Before its end only for rustc's metadata */
};

/* The costliest first. */
struct header_impact {
    uint64_t path;
    uint64_t compile_count;
    uint64_t compile_ns;
};

enum compiler {
    COMPILER_RUSTC,
    COMPILER_CLANG,
    COMPILER_COUNT,
};

/* What advice needs of one compiler's profile; any run may have these. Times are wall times, but a
 * printed table has only sums over threads, and there `wall_ns` is 0. */
struct compile {
    uint64_t name;
    uint64_t command; /* plus 1, or 0 */
    uint64_t compiler;
    uint64_t wall_ns;
    uint64_t thread_ns; /* summed over threads */
    uint64_t front_end_ns;
    uint64_t back_end_ns;
    uint64_t link_ns;
    uint64_t macro_ns;
    uint64_t instantiation_ns; /* of templates, or finding the instances of generic functions */
    uint64_t instance_count;
    uint64_t body_count; /* of the functions that they are instances of */
    uint64_t reuse_ns;
    uint64_t reuse_thread_ns;
    uint64_t session_ns; /* for linking all of the last session's files into a new directory */
    uint64_t reused_unit_count;
    uint64_t compiled_unit_count;
    uint64_t load_ns; /* of results in the incremental cache, summed over threads */
};
