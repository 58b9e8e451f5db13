#include "services/trace/builds/program_path.h"

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"

/* Shorter ones are mostly mkdir, mv and their like, on which little depends. */
#define MIN_BARRIER_NS (100 * NS_PER_MS)

void program_path_cleanup(struct program_path *path) {
    vector_cleanup(&path->parts);
}

/* A program's start or end, as early as it could be. */
struct point {
    uint64_t earliest_ns;
    const struct point *previous;
    uint32_t program; /* which takes the time between the two */
    bool is_set;
};

struct state {
    struct point start;
    struct point end;
    bool has_tools; /* among itself and its descendants */
    /* Of its children, as far as they have run. */
    uint64_t lead_ns;     /* from its start to that of the first */
    uint64_t last_end_ns; /* in real time */
    uint64_t reach_ns;    /* the latest of their earliest ends */
    uint32_t farthest;    /* the one that has that end, plus 1 */
    uint32_t barrier;     /* likewise, of those of rule 3 */
    bool has_children;
    uint64_t on_path_ns;
};

struct search {
    const struct run *run;
    const struct program_times *times;
    VECTOR(struct state) states;
    VECTOR(uint32_t) command_programs; /* each plus 1 */
};

static void search_cleanup(struct search *search) {
    vector_cleanup(&search->states);
    vector_cleanup(&search->command_programs);
}

static void link_commands(struct search *search) {
    const struct run *run = search->run;
    for (size_t i = run->programs.count; i-- > 0;) {
        const struct build_program *program = &run->programs.items[i];
        const struct build_command *command = run_command_of(run, program);
        struct state *state = &search->states.items[i];
        if (command) {
            search->command_programs.items[program->command - 1] = (uint32_t)i + 1;
            state->has_tools |= command->action != ACTION_STEP && command->action != ACTION_QUERY &&
                                !(command->flags & COMMAND_IS_PROBE);
        }
        if (program->parent)
            search->states.items[program->parent - 1].has_tools |= state->has_tools;
    }
}

static bool is_barrier(const struct search *search, uint32_t index) {
    const struct build_program *program = &search->run->programs.items[index];
    return !search->states.items[index].has_tools && program->duration_ns >= MIN_BARRIER_NS;
}

static void wait_for(struct point *point, const struct point *other, uint64_t ns,
                     uint32_t program) {
    if (other->is_set && (!point->previous || other->earliest_ns + ns > point->earliest_ns))
        *point = (struct point){other->earliest_ns + ns, other, .program = program};
}

/* For all the children that have ended, and `ns` of the parent's own time after them. */
static void wait_for_children(const struct search *search, struct point *point, uint32_t parent,
                              uint64_t ns) {
    const struct state *state = &search->states.items[parent];
    const struct point *last =
        state->farthest ? &search->states.items[state->farthest - 1].end : &state->start;
    wait_for(point, last, state->reach_ns - last->earliest_ns + ns, parent);
}

static void wait_in_parent(const struct search *search, uint32_t index, uint32_t parent) {
    const struct build_program *programs = search->run->programs.items;
    struct state *above = &search->states.items[parent];
    struct point *start = &search->states.items[index].start;
    if (!MOVE_LEAVING(above->has_children, true))
        above->lead_ns = programs[index].start_ns - programs[parent].start_ns;
    if (programs[parent].role != PROGRAM_SCHEDULER) {
        wait_for_children(search, start, parent, programs[index].start_ns - above->last_end_ns);
        return;
    }
    wait_for(start, &above->start, above->lead_ns, parent);
    if (is_barrier(search, index))
        wait_for_children(search, start, parent, 0);
    else if (above->barrier)
        wait_for(start, &search->states.items[above->barrier - 1].end, 0, parent);
}

static void wait_for_needs(const struct search *search, struct point *start,
                           const struct build_command *command) {
    for (uint64_t i = 0; i < command->need_count; i++) {
        const struct need *need = &search->run->needs.items[command->first_need + i];
        uint32_t number = search->command_programs.items[need->command];
        if (!number)
            continue;
        const struct state *other = &search->states.items[number - 1];
        if (need->ready_ns < search->run->programs.items[number - 1].duration_ns)
            wait_for(start, &other->start, need->ready_ns, number - 1);
        else
            wait_for(start, &other->end, 0, number - 1);
    }
}

static void settle(struct point *point, uint64_t real_ns) {
    point->earliest_ns = point->earliest_ns < real_ns ? point->earliest_ns : real_ns;
    point->is_set = true;
}

static void take_start(const struct search *search, uint32_t index) {
    const struct build_program *program = &search->run->programs.items[index];
    struct state *state = &search->states.items[index];
    if (program->parent)
        wait_in_parent(search, index, (uint32_t)program->parent - 1);
    if (program->command)
        wait_for_needs(search, &state->start, run_command_of(search->run, program));
    settle(&state->start, program->start_ns);
    state->reach_ns = state->start.earliest_ns;
    state->last_end_ns = program->start_ns;
}

/* The last program of a pipe ends a moment after the one that did the work. */
static bool merely_follows(const struct search *search, uint32_t index, uint32_t other) {
    const struct build_program *programs = search->run->programs.items;
    uint64_t lag_ns =
        search->states.items[index].end.earliest_ns - search->states.items[other].end.earliest_ns;
    return programs[index].start_ns < program_end_ns(&programs[other]) &&
           programs[index].cpu_ns < programs[other].cpu_ns / 2 &&
           lag_ns < programs[index].duration_ns / 20;
}

static void tell_parent(const struct search *search, uint32_t index, struct state *above) {
    uint64_t earliest_ns = search->states.items[index].end.earliest_ns;
    above->last_end_ns = program_end_ns(&search->run->programs.items[index]);
    if (is_barrier(search, index) &&
        (!above->barrier || earliest_ns > search->states.items[above->barrier - 1].end.earliest_ns))
        above->barrier = index + 1;
    if (earliest_ns <= above->reach_ns)
        return;
    above->reach_ns = earliest_ns;
    if (!above->farthest || !merely_follows(search, index, above->farthest - 1))
        above->farthest = index + 1;
}

static void take_end(const struct search *search, uint32_t index) {
    const struct build_program *program = &search->run->programs.items[index];
    struct state *state = &search->states.items[index];
    uint64_t rest_ns = program->role == PROGRAM_SCHEDULER
                           ? search->times->times.items[index].own_ns - state->lead_ns
                           : program_end_ns(program) - state->last_end_ns;
    wait_for_children(search, &state->end, index, rest_ns);
    settle(&state->end, program_end_ns(program));
    if (program->parent)
        tell_parent(search, index, &search->states.items[program->parent - 1]);
}

static int list_parts(const struct search *search, struct program_path *ret) {
    const struct point *last = &search->states.items->end;
    ret->duration_ns = last->earliest_ns;
    AUTO(vector) VECTOR(uint32_t) backwards = {0};
    for (const struct point *point = last; point->previous; point = point->previous) {
        uint32_t whole = search->times->times.items[point->program].whole;
        uint64_t ns = point->earliest_ns - point->previous->earliest_ns;
        search->states.items[whole].on_path_ns += ns;
        if (ns > 0 && vector_push(&backwards, whole) < 0)
            return -ENOMEM;
    }
    for (size_t i = backwards.count; i-- > 0;) {
        uint64_t ns = MOVE_LEAVING(search->states.items[backwards.items[i]].on_path_ns, 0);
        if (ns > 0 && vector_add(&ret->parts, backwards.items[i], ns) < 0)
            return -ENOMEM;
    }
    return 0;
}

int program_path_find(const struct run *run, const struct program_times *times,
                      struct program_path *ret) {
    AUTO(search) struct search search = {run, .times = times};
    if (run->programs.count == 0)
        return 0;
    if (vector_extend(&search.states, run->programs.count) < 0 ||
        vector_extend(&search.command_programs, run->commands.count) < 0)
        return -ENOMEM;
    link_commands(&search);
    VECTOR_EACH (turn, &times->turns)
        (turn->is_start ? take_start : take_end)(&search, turn->program);
    return list_parts(&search, ret);
}
