#include "services/trace/sources/program_tree.h"

#include "libs/base/cleanup.h"
#include "services/trace/sources/program_names.h"

enum {
    /* More tiny children than these are a swarm. */
    MAX_TINY_CHILDREN = 16,
    MAX_DEPTH = 256,
    MAX_OPEN_STEPS = 1024,
};

/* For each logged program. */
struct place {
    uint32_t row; /* its own or that which stands for it, plus 1 */
    uint32_t tiny_child_count;
    uint16_t depth; /* from 1; 0 until it is in the tree */
    bool is_merged; /* with its parent, which it continues */
    bool is_folded;
};

struct tree {
    struct draft *draft;
    struct logged_build *build;
    struct processes *processes;
    VECTOR(uint32_t) order; /* by start */
    VECTOR(struct place) places;
    VECTOR(uint32_t) open_steps;
    uint64_t tiny_ns;
    bool folds_all_tiny;
};

static void tree_cleanup(struct tree *tree) {
    vector_cleanup(&tree->order);
    vector_cleanup(&tree->places);
    vector_cleanup(&tree->open_steps);
}

static struct logged_program *program_at(const struct tree *tree, uint32_t number) {
    return processes_at(tree->processes, number);
}

static struct place *place_at(const struct tree *tree, uint32_t number) {
    return &tree->places.items[number - 1];
}

static struct build_command *command_at(const struct tree *tree, uint64_t number) {
    return &tree->build->commands.items[number - 1].row;
}

static struct span words_of(const struct logged_program *program) {
    return (struct span){program->words, program->words ? program->words_size : 0};
}

/* --- The order. */

static int add_commands(struct tree *tree) {
    struct processes *processes = tree->processes;
    for (uint32_t i = 0; i < tree->build->commands.count; i++) {
        const struct logged_command *command = &tree->build->commands.items[i];
        const struct build_command *row = &command->row;
        uint32_t number = command->program;
        if (!number || program_at(tree, number)->command) {
            number = (uint32_t)processes->programs.count + 1;
            if (vector_add(&processes->programs, .first = number, .is_command = true) < 0)
                return -ENOMEM;
        }
        processes_end(processes, number,
                      &(struct program_end){.time_ns = command_end_ns(row),
                                            .exit_status = row->exit_status,
                                            .cpu_ns = row->cpu_ns,
                                            .peak_bytes = row->peak_bytes});
        struct logged_program *program = program_at(tree, number);
        program->start_ns = row->start_ns;
        program->end_ns = command_end_ns(row);
        program->command = i + 1;
        program->is_known = true;
    }
    return 0;
}

static int compare_starts(const void *left, const void *right, void *context) {
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return COMPARE(program_at(context, a)->start_ns, program_at(context, b)->start_ns)
               ?: COMPARE(a, b);
}

/* The build's command comes first, and has all of the build's time. */
static int find_order(struct tree *tree) {
    uint32_t top = tree->processes->top;
    size_t count = tree->processes->programs.count;
    if (vector_extend(&tree->places, count) < 0 || vector_push(&tree->order, top) < 0)
        return -ENOMEM;
    for (uint32_t number = 1; number <= count; number++)
        if (number != top && program_at(tree, number)->is_known &&
            vector_push(&tree->order, number) < 0)
            return -ENOMEM;
    qsort_r(tree->order.items + 1, tree->order.count - 1, sizeof(uint32_t), compare_starts, tree);
    return 0;
}

static void place_top(struct tree *tree) {
    const TRACE(Build) *message = tree->build->message;
    struct logged_program *top = program_at(tree, tree->processes->top);
    if (!message->is_interrupted)
        top->state = PROCESS_REAPED;
    top->exit_status = (uint8_t)message->exit_status;
    top->cpu_ns = message->cpu_ns;
    top->parent = 0;
    top->start_ns = 0;
    top->end_ns = tree->build->duration_ns;
    place_at(tree, tree->processes->top)->depth = 1;
}

/* --- Parents. */

static bool lasts_for(const struct logged_program *parent, const struct logged_program *child) {
    return parent->end_ns >= (child->state == PROCESS_RUNNING ? child->start_ns : child->end_ns);
}

static uint32_t find_step_around(struct tree *tree, const struct logged_program *program) {
    for (size_t i = tree->open_steps.count; i-- > 0;)
        if (lasts_for(program_at(tree, tree->open_steps.items[i]), program))
            return tree->open_steps.items[i];
    return tree->processes->top;
}

static int open_step(struct tree *tree, uint32_t number) {
    size_t count = 0;
    VECTOR_EACH (step, &tree->open_steps)
        if (program_at(tree, *step)->end_ns > program_at(tree, number)->start_ns)
            tree->open_steps.items[count++] = *step;
    tree->open_steps.count = count;
    return count < MAX_OPEN_STEPS ? vector_push(&tree->open_steps, number) : 0;
}

static bool continues_parent(const struct tree *tree, const struct logged_program *program) {
    const struct logged_program *parent = program_at(tree, program->parent);
    return !program->command && program->first == parent->first && program->words &&
           parent->words && program_names_agree(words_of(program), words_of(parent));
}

static void attach(struct tree *tree, uint32_t number) {
    struct logged_program *program = program_at(tree, number);
    uint32_t parent = program->parent;
    if (!parent || place_at(tree, parent)->depth == 0)
        parent = find_step_around(tree, program);
    while (parent != tree->processes->top && (!lasts_for(program_at(tree, parent), program) ||
                                              place_at(tree, parent)->depth == MAX_DEPTH))
        parent = program_at(tree, parent)->parent;
    program->parent = place_at(tree, parent)->is_merged ? program_at(tree, parent)->parent : parent;
    parent = program->parent;
    place_at(tree, number)->is_merged = continues_parent(tree, program);
    place_at(tree, number)->depth = place_at(tree, parent)->depth + 1;
    uint64_t last_ns = program_at(tree, parent)->end_ns;
    if (program->state == PROCESS_RUNNING)
        program->cpu_ns = 0;
    if (program->state == PROCESS_RUNNING || program->end_ns > last_ns)
        program->end_ns = last_ns;
    if (program->start_ns > last_ns)
        program->start_ns = last_ns;
}

static int attach_all(struct tree *tree) {
    place_top(tree);
    VECTOR_EACH (number, &tree->order) {
        if (number > tree->order.items)
            attach(tree, *number);
        uint32_t command = program_at(tree, *number)->command;
        if (command && command_at(tree, command)->action == ACTION_STEP &&
            open_step(tree, *number) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* --- Swarms. */

static bool is_tiny(const struct tree *tree, const struct logged_program *program) {
    return program->parent && !program->command &&
           (program->end_ns - program->start_ns < tree->tiny_ns || !program->words);
}

static size_t count_large(const struct tree *tree) {
    size_t count = 0;
    VECTOR_EACH (number, &tree->order) {
        const struct logged_program *program = program_at(tree, *number);
        count += !program->command && !is_tiny(tree, program);
    }
    return count;
}

static void find_swarms(struct tree *tree) {
    tree->tiny_ns = tree->processes->fold_below_ns ?: TINY_PROGRAM_NS;
    tree->folds_all_tiny = tree->processes->fold_below_ns ||
                           tree->order.count > MAX_KEPT_PROGRAMS + tree->build->commands.count;
    while (tree->folds_all_tiny && count_large(tree) > MAX_KEPT_PROGRAMS)
        tree->tiny_ns *= 2;
    VECTOR_EACH (number, &tree->order) {
        const struct logged_program *program = program_at(tree, *number);
        if (is_tiny(tree, program) && !place_at(tree, *number)->is_merged)
            place_at(tree, program->parent)->tiny_child_count++;
    }
}

/* --- Rows. */

static int add_row(struct tree *tree, uint32_t number) {
    const struct logged_program *program = program_at(tree, number);
    struct run *run = &tree->draft->run;
    struct build_program row = {
        .parent = program->parent ? place_at(tree, program->parent)->row : 0,
        .command = program->command,
        .start_ns = program->start_ns,
        .duration_ns = program->end_ns - program->start_ns,
        .cpu_ns = program->cpu_ns,
        .peak_bytes = (uint64_t)program->peak_kib << 10,
        .exit_status = program->exit_status,
        .is_unfinished = program->state == PROCESS_RUNNING,
    };
    int r = program_names_describe(tree->draft, words_of(program), &row);
    if (r < 0)
        return r;
    if (program->command) {
        const struct build_command *command = command_at(tree, program->command);
        row.name = command->name;
        row.pattern = 0;
        row.cpu_ns = command->cpu_ns > row.cpu_ns ? command->cpu_ns : row.cpu_ns;
        row.peak_bytes = command->peak_bytes;
        row.is_unfinished = command->outcome == OUTCOME_UNFINISHED;
    }
    place_at(tree, number)->row = (uint32_t)run->programs.count + 1;
    return vector_push(&run->programs, row);
}

static int add_or_fold(struct tree *tree, uint32_t number) {
    const struct logged_program *program = program_at(tree, number);
    struct place *place = place_at(tree, number);
    const struct place *above = program->parent ? place_at(tree, program->parent) : NULL;
    if (place->is_merged)
        return 0;
    tree->build->message->program_count++;
    place->is_folded =
        above && is_tiny(tree, program) &&
        (tree->folds_all_tiny || above->is_folded || above->tiny_child_count > MAX_TINY_CHILDREN);
    if (!place->is_folded)
        return add_row(tree, number);
    place->row = above->row;
    struct build_program *host = &tree->draft->run.programs.items[place->row - 1];
    host->folded_count++;
    host->folded_ns += above->is_folded ? 0 : program->end_ns - program->start_ns;
    return 0;
}

static void flag_commands(const struct tree *tree) {
    const struct run *run = &tree->draft->run;
    VECTOR_EACH (program, &run->programs) {
        for (uint64_t up = program->command ? program->parent : 0; up;) {
            const struct build_program *above = &run->programs.items[up - 1];
            if (above->role == PROGRAM_CONFIGURE)
                command_at(tree, program->command)->flags |= COMMAND_IS_PROBE;
            if (above->command)
                command_at(tree, above->command)->flags |= COMMAND_HOLDS_OTHERS;
            up = above->parent;
        }
    }
}

int program_tree_make(struct draft *draft, struct logged_build *build) {
    AUTO(tree) struct tree tree = {draft, build, .processes = &build->processes};
    if (!build->processes.top)
        return 0;
    int r = add_commands(&tree);
    if (r < 0)
        return r;
    r = find_order(&tree);
    if (r < 0)
        return r;
    r = attach_all(&tree);
    if (r < 0)
        return r;
    find_swarms(&tree);
    VECTOR_EACH (number, &tree.order) {
        r = add_or_fold(&tree, *number);
        if (r < 0)
            return r;
    }
    flag_commands(&tree);
    return 0;
}
