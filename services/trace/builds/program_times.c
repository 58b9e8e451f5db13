#include "services/trace/builds/program_times.h"

#include "libs/base/cleanup.h"

enum {
    /* Of one that keeps a core busy, and of one that only waits. */
    BUSY_WEIGHT = 1000,
    IDLE_WEIGHT = 10,
    MAX_WEIGHT = 1024 * BUSY_WEIGHT,
};

void program_times_cleanup(struct program_times *times) {
    vector_cleanup(&times->times);
    vector_cleanup(&times->turns);
}

static int compare_turns(const void *left, const void *right) {
    const struct program_turn *a = left;
    const struct program_turn *b = right;
    if (a->time_ns != b->time_ns || a->is_start != b->is_start)
        return COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->is_start, b->is_start);
    return a->is_start ? COMPARE(a->program, b->program) : COMPARE(b->program, a->program);
}

static int list_turns(const struct run *run, struct program_times *times) {
    for (uint32_t i = 0; i < run->programs.count; i++) {
        const struct build_program *program = &run->programs.items[i];
        uint32_t above = program->parent ? times->times.items[program->parent - 1].whole : i;
        times->times.items[i].whole =
            run->programs.items[above].role == PROGRAM_CONFIGURE ? above : i;
        if (program->duration_ns > 0 &&
            (vector_add(&times->turns, program->start_ns, i, true) < 0 ||
             vector_add(&times->turns, program_end_ns(program), i, false) < 0))
            return -ENOMEM;
    }
    vector_sort(&times->turns, compare_turns);
    return 0;
}

/* --- Shares. */

struct runner {
    uint32_t child_count; /* of those that run now */
    uint64_t since_ns;
    uint64_t children_cpu_ns;
    uint64_t weight;
    double since_level;
};
typedef VECTOR(struct runner) runner_vector;

static void add_own_times(const struct run *run, struct program_times *times,
                          struct runner *runners) {
    VECTOR_EACH (turn, &times->turns) {
        struct runner *own = &runners[turn->program];
        if (!turn->is_start)
            times->times.items[turn->program].own_ns += turn->time_ns - own->since_ns;
        own->since_ns = turn->time_ns;
        const struct build_program *program = &run->programs.items[turn->program];
        if (!program->parent)
            continue;
        struct runner *parent = &runners[program->parent - 1];
        if (turn->is_start && parent->child_count == 0)
            times->times.items[program->parent - 1].own_ns += turn->time_ns - parent->since_ns;
        parent->child_count += turn->is_start ? 1 : -1;
        parent->children_cpu_ns += turn->is_start ? program->cpu_ns : 0;
        parent->since_ns = turn->time_ns;
    }
}

static uint64_t weigh(uint64_t cpu_ns, uint64_t wall_ns) {
    double weight = BUSY_WEIGHT * (double)cpu_ns / (double)(wall_ns ?: 1);
    return weight < MAX_WEIGHT ? (uint64_t)weight : MAX_WEIGHT;
}

/* Processor time that does not fit into a parent's own time was spent beside its children. */
static uint64_t weight_of(const struct build_program *program, const struct runner *runner,
                          uint64_t own_ns) {
    uint64_t cpu_ns =
        program->cpu_ns > runner->children_cpu_ns ? program->cpu_ns - runner->children_cpu_ns : 0;
    bool overflows = cpu_ns > own_ns && own_ns < program->duration_ns;
    if (runner->child_count > 0)
        return overflows ? weigh(cpu_ns - own_ns, program->duration_ns - own_ns) : 0;
    return IDLE_WEIGHT + (overflows ? BUSY_WEIGHT : weigh(cpu_ns, own_ns));
}

/* `level` is what a weight of 1 would have got so far. So a turn costs the same, however many
 * programs are running. */
struct sweep {
    struct program_time *times;
    struct runner *runners;
    uint64_t total_weight;
    double level;
};

static void set_weight(struct sweep *sweep, uint64_t program, uint64_t weight) {
    struct runner *runner = &sweep->runners[program];
    sweep->times[program].share_ns +=
        (uint64_t)((sweep->level - runner->since_level) * (double)runner->weight);
    sweep->total_weight += weight - runner->weight;
    runner->weight = weight;
    runner->since_level = sweep->level;
}

static void reweigh(struct sweep *sweep, const struct run *run, uint64_t program) {
    set_weight(sweep, program,
               weight_of(&run->programs.items[program], &sweep->runners[program],
                         sweep->times[program].own_ns));
}

static void add_shares(const struct run *run, struct program_times *times, struct runner *runners) {
    struct sweep sweep = {times->times.items, .runners = runners};
    uint64_t now_ns = 0;
    VECTOR_EACH (turn, &times->turns) {
        if (sweep.total_weight > 0)
            sweep.level += (double)(turn->time_ns - now_ns) / (double)sweep.total_weight;
        now_ns = turn->time_ns;
        if (turn->is_start)
            reweigh(&sweep, run, turn->program);
        else
            set_weight(&sweep, turn->program, 0);
        uint64_t parent = run->programs.items[turn->program].parent;
        if (!parent)
            continue;
        runners[parent - 1].child_count += turn->is_start ? 1 : -1;
        reweigh(&sweep, run, parent - 1);
    }
}

/* What rounding has lost goes to the greatest share. */
static void even_out(struct program_times *times, uint64_t wall_ns) {
    struct program_time *greatest = times->times.items;
    VECTOR_EACH (time, &times->times) {
        wall_ns -= time->share_ns;
        greatest = time->share_ns > greatest->share_ns ? time : greatest;
    }
    greatest->share_ns += wall_ns;
}

int program_times_make(const struct run *run, struct program_times *ret) {
    AUTO(vector) runner_vector runners = {0};
    if (run->programs.count == 0)
        return 0;
    if (vector_extend(&ret->times, run->programs.count) < 0 ||
        vector_extend(&runners, run->programs.count) < 0 || list_turns(run, ret) < 0)
        return -ENOMEM;
    add_own_times(run, ret, runners.items);
    add_shares(run, ret, runners.items);
    even_out(ret, run->programs.items->duration_ns);
    return 0;
}

/* --- Groups. */

static int compare_shares(const void *left, const void *right) {
    const struct time_share *a = left;
    const struct time_share *b = right;
    return COMPARE(b->share_ns, a->share_ns) ?: strcmp(a->name, b->name);
}

/* The id of its group's name, or ID_NONE for links. */
static uint64_t group_of(const struct run *run, const struct build_program *program) {
    const struct build_command *command = run_command_of(run, program);
    if (!command || command->action == ACTION_STEP)
        return program->name;
    return command->action == ACTION_LINK ? ID_NONE : command->tool;
}

int program_times_rank(const struct run *run, const struct program_times *times,
                       time_share_vector *ret) {
    AUTO(id_map) struct id_map indexes = {0};
    for (size_t i = 0; i < run->programs.count; i++) {
        const struct build_program *program = &run->programs.items[i];
        const struct program_time *time = &times->times.items[i];
        uint64_t name = group_of(run, &run->programs.items[time->whole]);
        uint32_t *index = id_map_at(&indexes, name);
        if (!index)
            return -ENOMEM;
        if (*index == ID_NONE) {
            *index = (uint32_t)ret->count;
            if (vector_add(ret, .name = name == ID_NONE ? "link" : run_text(run, name)) < 0)
                return -ENOMEM;
        }
        struct time_share *share = &ret->items[*index];
        share->share_ns += time->share_ns;
        share->count += time->whole == i;
        share->inner_count += (time->whole != i) + program->folded_count;
    }
    vector_sort(ret, compare_shares);
    return 0;
}
