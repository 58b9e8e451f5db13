/* Programs that run in every build, and that a rule of kiln.yaml would have the cache serve. */
#include <inttypes.h>

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "services/trace/builds/rules.h"
#include "services/trace/run/stretches.h"

/* A rule has to be written and kept true, which less than this is not worth. */
#define MIN_STEP_NS (300 * NS_PER_MS)

enum {
    MIN_STEP_PERCENT = 5,
    MAX_PATTERNS = 5,
};

/* The programs that one pattern would match. */
struct candidate {
    const struct build_program *longest;
    uint64_t count;
    uint64_t share_ns;
};

struct survey {
    const struct run *run;
    VECTOR(struct standing {
        bool holds_scheduler;
        /* The innermost program with a pattern that it is within, plus 1. */
        uint32_t owner;
        bool is_in_step;
    }) standings;
    struct id_map indexes; /* of candidates, by pattern */
    VECTOR(struct candidate) candidates;
};

static void survey_cleanup(struct survey *survey) {
    vector_cleanup(&survey->standings);
    id_map_cleanup(&survey->indexes);
    vector_cleanup(&survey->candidates);
}

/* A script that runs the whole build would miss after any edit, and one that fails is not stored.
 */
static bool could_be_step(const struct build_program *program, const struct standing *standing) {
    return program->pattern && program->exit_status == 0 && !program->is_unfinished &&
           !standing->is_in_step &&
           (program->role == PROGRAM_CONFIGURE || !standing->holds_scheduler);
}

static void find_owners(struct survey *survey, const struct program_time *times) {
    const struct run *run = survey->run;
    struct standing *standings = survey->standings.items;
    for (size_t i = run->programs.count; i-- > 1;)
        standings[run->programs.items[i].parent - 1].holds_scheduler |=
            standings[i].holds_scheduler || run->programs.items[i].role == PROGRAM_SCHEDULER;
    for (uint32_t i = 0; i < run->programs.count; i++) {
        const struct build_program *program = &run->programs.items[i];
        const struct standing *above = program->parent ? &standings[program->parent - 1] : NULL;
        standings[i].is_in_step = program->command || (above && above->is_in_step);
        /* Elsewhere than in a configure step, the cache has the commands in hand already. */
        if (times[i].whole != i)
            standings[i].owner = standings[times[i].whole].owner;
        else if (could_be_step(program, &standings[i]))
            standings[i].owner = i + 1;
        else if (above && !standings[i].is_in_step && !program->pattern)
            standings[i].owner = above->owner;
    }
}

/* What is left of a program's `ns` without its wait for the shared store. */
static uint64_t local_part(const struct run *run, uint32_t program, uint64_t ns) {
    uint64_t number = run->programs.items[program].command;
    const struct build_command *command = number ? &run->commands.items[number - 1] : NULL;
    return command ? without_share(ns, command->store_wait_ns, command->duration_ns) : ns;
}

static int compare_candidates(const void *left, const void *right) {
    const struct candidate *a = left;
    const struct candidate *b = right;
    return COMPARE(b->share_ns, a->share_ns) ?: COMPARE(a->longest, b->longest);
}

static int find_candidates(struct survey *survey, const struct program_time *times,
                           enum program_role role) {
    const struct run *run = survey->run;
    if (vector_extend(&survey->standings, run->programs.count) < 0)
        return -ENOMEM;
    find_owners(survey, times);
    for (uint32_t i = 0; i < run->programs.count; i++) {
        uint32_t number = survey->standings.items[i].owner;
        const struct build_program *owner = number ? &run->programs.items[number - 1] : NULL;
        if (!owner || owner->role != role)
            continue;
        uint32_t *index = id_map_at(&survey->indexes, owner->pattern);
        if (!index || (*index == ID_NONE && vector_add(&survey->candidates, .longest = owner) < 0))
            return -ENOMEM;
        *index = *index == ID_NONE ? (uint32_t)survey->candidates.count - 1 : *index;
        struct candidate *candidate = &survey->candidates.items[*index];
        candidate->count += number == i + 1;
        candidate->share_ns += local_part(run, i, times[i].share_ns);
        if (owner->duration_ns > candidate->longest->duration_ns)
            candidate->longest = owner;
    }
    vector_sort(&survey->candidates, compare_candidates);
    return 0;
}

static bool is_worth_a_rule(const struct rule_check *check, const struct candidate *candidate) {
    return candidate->share_ns >= MIN_STEP_NS &&
           percent_of(candidate->share_ns, check->wall_ns) >= MIN_STEP_PERCENT;
}

static void name_candidate(struct rule_check *check, const struct candidate *candidate) {
    bool is_first = check->evidence.size == 0;
    buffer_printf(&check->evidence, "%s%s", is_first ? "" : " ", TEXT(candidate->longest->name));
    if (candidate->count > 1)
        buffer_printf(&check->evidence, " ran %" PRIu64 " times, and", candidate->count);
    buffer_printf(&check->evidence, " accounts for %s of the build's %s.",
                  TIME(candidate->share_ns), TIME(check->wall_ns));
    buffer_printf(&check->kiln_yaml, "%s  - command: \"%s\"\n", is_first ? "steps:\n" : "",
                  TEXT(candidate->longest->pattern));
}

/* No more than the time that they cover, nor than their time outside commands and other steps. */
static void bound_saving(struct rule_check *check, const struct survey *survey, size_t count) {
    AUTO(vector) stretch_vector stretches = {0};
    uint64_t own_ns = 0;
    for (uint32_t i = 0; i < check->run->programs.count; i++) {
        uint32_t number = survey->standings.items[i].owner;
        const struct build_program *owner = number ? &check->run->programs.items[number - 1] : NULL;
        bool is_named = false;
        for (size_t n = 0; owner && n < count; n++)
            is_named |= owner->pattern == survey->candidates.items[n].longest->pattern;
        if (!is_named)
            continue;
        const struct program_time *time = &check->schedule->programs.times.items[i];
        own_ns += local_part(check->run, i,
                             time->own_ns > time->share_ns ? time->own_ns : time->share_ns);
        check->evidence.failed |=
            vector_add(&stretches, owner->start_ns, program_end_ns(owner)) < 0;
    }
    uint64_t cover_ns = stretches_cover_ns(&stretches);
    check->saving_ns = own_ns < cover_ns ? own_ns : cover_ns;
}

/* Returns whether there are any. */
static bool name_candidates(struct rule_check *check, enum program_role role) {
    AUTO(survey) struct survey survey = {.run = check->run};
    if (find_candidates(&survey, check->schedule->programs.times.items, role) < 0)
        return false;
    size_t count = 0;
    while (count < survey.candidates.count && count < MAX_PATTERNS &&
           is_worth_a_rule(check, &survey.candidates.items[count]))
        name_candidate(check, &survey.candidates.items[count++]);
    bound_saving(check, &survey, count);
    return count > 0;
}

static void undeclared_configure(struct rule_check *check) {
    if (!name_candidates(check, PROGRAM_CONFIGURE))
        return;
    buffer_printf(&check->explanation,
                  "A configure step runs its checks one by one, on one core, in every new build "
                  "directory. Kiln caches its compiles, but the rest only if it is declared.");
    buffer_printf(&check->change,
                  "If its result does not depend on the date or on the machine's name, add these "
                  "lines to kiln.yaml. With an env list, other machines can use the result too.");
}

static void undeclared_step(struct rule_check *check) {
    if (!name_candidates(check, PROGRAM_OTHER))
        return;
    buffer_printf(&check->explanation,
                  "Kiln caches a script, a generator or a test only if it is declared as a step, "
                  "since it cannot see whether such a program ignores the clock.");
    buffer_printf(&check->change,
                  "If the result depends only on what the program reads, and not on the time, the "
                  "host, the network or chance, add these lines to kiln.yaml.");
}

const struct rule step_rules[] = {
    {"undeclared_configure", undeclared_configure},
    {"undeclared_step", undeclared_step},
    {0},
};
