/* A build that is being imported. Its log comes first, and its compilers' profiles may follow. */
#pragma once

#include "services/trace/run/draft.h"
#include "services/trace/sources/processes.h"

enum {
    MAX_COMMANDS = 1 << 20,
    MAX_BUILD_PATHS = 1 << 22,
    MAX_FILE_USES = 1 << 27,
    MAX_LANES = 4096,
};

/* A command as the log tells of it. */
struct logged_command {
    struct build_command row;
    uint64_t id;
    uint64_t compile_ns;
    uint64_t metadata_ns;
    uint32_t source; /* this and the next are indexes of `paths`, or ID_NONE */
    uint32_t package;
    uint32_t last_use; /* in `uses`, plus 1; or 0 */
    uint32_t program;  /* of `processes`, or 0 */
    struct phases phases;
    bool has_profile;
};

/* Zero is none. AUTO(logged_build) releases one. */
struct logged_build {
    TRACE(Build) *message; /* NULL until a log has begun */
    uint64_t origin_ticks;
    uint64_t duration_ns;
    VECTOR(struct logged_command) commands;
    struct id_map indexes; /* of commands, by id */
    struct string_table path_texts;
    VECTOR(uint32_t) paths; /* ids of `path_texts` */
    /* Each FILES record, as words: the command's previous one as in `last_use`, the number of
     * inputs, that of outputs, and their indexes of `paths`. */
    VECTOR(uint32_t) uses;
    VECTOR(uint32_t) lane_threads;
    struct processes processes;
};
void logged_build_cleanup(struct logged_build *build);

/* As people read it: relative to the build's directory, where that is shorter. */
uint32_t build_short_path(struct draft *draft, const struct logged_build *build, const char *path);

/* After the log, in this order. The second adds the rows of commands, needs and headers to the run.
 * The tree of programs is made between the two. */
void build_sort(struct logged_build *build);
int build_arrange(struct draft *draft, struct logged_build *build);

/* After the profiles: adds the events of the build, and of the commands that have no profile. */
int build_add_events(struct draft *draft, const struct logged_build *build);

/* The place of a command's profile in the run. */
struct nest {
    uint32_t command; /* its index */
    uint32_t thread;
    uint32_t function;
    uint64_t start_ticks;
    uint64_t end_ticks;
};

/* Returns 1; or 0 if there is no such command, or it has a profile already. A reader that adds the
 * entry and the exit of the command sets `has_profile`. */
int build_find_nest(struct draft *draft, struct logged_build *build, uint64_t command_id,
                    struct nest *ret);

/* The time of an event that is `ns` after a profile's start. The wall clock may have been set since
 * the build began, so a start that does not fit is replaced. */
static inline uint64_t nest_ticks(const struct nest *nest, uint64_t origin_ticks, uint64_t ns) {
    bool fits = origin_ticks >= nest->start_ticks && origin_ticks <= nest->end_ticks;
    uint64_t start = fits ? origin_ticks : nest->start_ticks;
    return ns < nest->end_ticks - start ? start + ns : nest->end_ticks;
}
