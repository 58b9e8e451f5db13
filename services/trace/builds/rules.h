/* The rules of advice. Each looks for its evidence, and stays quiet without.
 *
 * One that finds some writes the three texts, and says by how much each command or compile could be
 * faster at most. advice.c turns that into wall time, and drops what would save little.
 *
 * Only store_rules counts the wait for the shared store. The others go by command_local_ns, so that
 * none takes a distant store for a slow tool or a slow script. */
#pragma once

#include "libs/base/text.h"
#include "services/trace/builds/schedule.h"
#include "services/trace/run/messages.h"

struct rule_check {
    const struct run *run;
    const TRACE(Build) *build; /* NULL for profiles alone */
    const struct schedule *schedule;
    /* For a printed table that is the sum over its threads, which is no less. */
    uint64_t wall_ns;
    bool has_wall_times;

    struct buffer evidence;
    struct buffer explanation;
    struct buffer change;
    struct buffer kiln_yaml; /* the lines that the change adds, if any */
    uint64_t *cuts_ns;       /* for each command */
    uint64_t saving_ns;      /* beside those */
    bool is_always_told;
};

static inline void rule_check_cut_command(struct rule_check *check,
                                          const struct build_command *command, uint64_t ns) {
    check->cuts_ns[command - check->run->commands.items] += ns;
}

static inline void rule_check_cut_compile(struct rule_check *check, const struct compile *compile,
                                          uint64_t ns) {
    *(compile->command ? &check->cuts_ns[compile->command - 1] : &check->saving_ns) += ns;
}

/* A configure step runs these one by one, whatever it is told, and nobody tunes them. The names
 * tell where the tree of programs does not. */
static inline bool rule_check_is_probe(const struct rule_check *check,
                                       const struct build_command *command) {
    const char *path = run_text(check->run, command->source ?: command->output);
    return command->action == ACTION_QUERY || (command->flags & COMMAND_IS_PROBE) ||
           text_after(path_basename(path), "conftest") ||
           text_after(path_basename(path), "cmTC_") || strstr(path, "CMakeFiles/") ||
           strstr(path, "meson-private/");
}

static inline double percent_of(uint64_t part, uint64_t whole) {
    return whole ? 100.0 * (double)part / (double)whole : 0;
}

/* What is left of `ns` if it loses the share that `part` has of `whole`. */
static inline uint64_t without_share(uint64_t ns, uint64_t part, uint64_t whole) {
    if (part == 0)
        return ns;
    return part < whole ? (uint64_t)((double)ns * (double)(whole - part) / (double)whole) : 0;
}

#define TIME(ns) quantity_of_ns(ns).text
#define SIZE(bytes) quantity_of_bytes(bytes).text
#define TEXT(id) run_text(check->run, id)

/* A table ends with a row of zeros. The names are part of the contract. */
struct rule {
    const char *name;
    void (*apply)(struct rule_check *check);
};

extern const struct rule compiler_rules[]; /* about what the tools do */
extern const struct rule cache_rules[];    /* about misses; for builds only */
extern const struct rule machine_rules[];  /* about cores and memory; likewise */
extern const struct rule step_rules[];     /* about programs that are not cached; likewise */
extern const struct rule store_rules[];    /* about the shared store; likewise */

/* Memory is short from this share of it on. */
#define TIGHT_MEMORY_PERCENT 85
