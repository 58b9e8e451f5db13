#include "services/trace/sources/processes.h"

#include "libs/base/cleanup.h"

void processes_cleanup(struct processes *processes) {
    VECTOR_EACH (program, &processes->programs)
        free(program->words);
    vector_cleanup(&processes->programs);
    id_map_cleanup(&processes->latest);
}

static uint32_t latest_of(const struct processes *processes, uint64_t pid) {
    uint32_t program = id_map_find(&processes->latest, pid);
    return program == ID_NONE ? 0 : program;
}

static uint32_t running_in(const struct processes *processes, uint64_t pid) {
    uint32_t program = latest_of(processes, pid);
    return program && processes_at(processes, program)->state == PROCESS_RUNNING ? program : 0;
}

/* The one that it replaced in its process. */
static uint32_t previous_of(const struct processes *processes, uint32_t program) {
    const struct logged_program *own = processes_at(processes, program);
    return own->first == program ? 0 : own->parent;
}

static int64_t add_blank(struct processes *processes, uint64_t pid, uint64_t time_ns) {
    if (processes->programs.count >= MAX_PROGRAMS)
        return 0;
    uint32_t program = (uint32_t)processes->programs.count + 1;
    if (vector_add(&processes->programs, time_ns, .first = program) < 0 ||
        id_map_set(&processes->latest, pid, program) < 0)
        return -ENOMEM;
    return program;
}

int64_t processes_find(struct processes *processes, uint64_t pid, uint64_t time_ns) {
    return running_in(processes, pid) ?: add_blank(processes, pid, time_ns);
}

static int fill(struct logged_program *program, const struct program_start *start) {
    char *words = malloc(start->words.size);
    if (!words)
        return -ENOMEM;
    free(program->words);
    program->words = memcpy(words, start->words.data, start->words.size);
    program->words_size = (uint16_t)start->words.size;
    program->start_ns = start->time_ns;
    program->is_known = true;
    if (program->state == PROCESS_RUNNING)
        program->cpu_ns = start->earlier_cpu_ns;
    return 0;
}

/* The first program of a process whose own records have come before this start, or 0. */
static uint32_t find_forerunner(const struct processes *processes,
                                const struct program_start *start) {
    uint32_t latest = latest_of(processes, start->pid);
    uint32_t first = latest ? processes_at(processes, latest)->first : 0;
    return first && processes_at(processes, first)->start_ns > start->time_ns ? first : 0;
}

int processes_add_start(struct processes *processes, const struct program_start *start) {
    bool replaces = start->parent_pid == start->pid ||
                    ((start->flags & PROGRAM_IS_NOTED_LATE) && running_in(processes, start->pid));
    uint64_t parent_pid = replaces ? start->pid : start->parent_pid;
    int64_t parent = parent_pid ? processes_find(processes, parent_pid, start->time_ns) : 0;
    if (parent < 0)
        return (int)parent;
    int64_t number = replaces ? 0 : find_forerunner(processes, start);
    if (!number)
        number = add_blank(processes, start->pid, start->time_ns);
    processes->dropped_count += number == 0;
    if (number <= 0)
        return (int)number;
    struct logged_program *program = processes_at(processes, (uint32_t)number);
    program->parent = (uint32_t)parent;
    if (replaces && parent)
        program->first = processes_at(processes, (uint32_t)parent)->first;
    if (!parent_pid && !processes->top)
        processes->top = (uint32_t)number;
    return fill(program, start);
}

/* Returns whether it counts toward the limit, and still has them. */
static bool drop_words_if_short(const struct processes *processes, struct logged_program *program) {
    if (program->state == PROCESS_RUNNING || program->is_command || !program->parent)
        return false;
    if (program->end_ns - program->start_ns < processes->fold_below_ns)
        free(MOVE(program->words));
    return program->words;
}

/* The words take most of the memory, so only the longest programs keep them. */
static void limit_words(struct processes *processes, struct logged_program *ended) {
    processes->worded_count += drop_words_if_short(processes, ended);
    while (processes->worded_count > MAX_KEPT_PROGRAMS) {
        processes->fold_below_ns =
            processes->fold_below_ns ? 2 * processes->fold_below_ns : TINY_PROGRAM_NS;
        processes->worded_count = 0;
        VECTOR_EACH (program, &processes->programs)
            processes->worded_count += drop_words_if_short(processes, program);
    }
}

void processes_end(struct processes *processes, uint32_t program, const struct program_end *end) {
    for (; program; program = previous_of(processes, program)) {
        struct logged_program *own = processes_at(processes, program);
        if (own->state != PROCESS_RUNNING)
            return;
        own->state = PROCESS_EXITED;
        own->end_ns = end->time_ns > own->start_ns ? end->time_ns : own->start_ns;
        own->exit_status = (uint8_t)end->exit_status;
        own->cpu_ns = end->cpu_ns > own->cpu_ns ? end->cpu_ns - own->cpu_ns : 0;
        own->peak_kib = end->peak_bytes >> 42 ? UINT32_MAX : (uint32_t)(end->peak_bytes >> 10);
        limit_words(processes, own);
    }
}

static int take_back(struct processes *processes, uint64_t pid) {
    uint32_t number = running_in(processes, pid);
    if (!number || number == processes->top)
        return 0;
    struct logged_program *program = processes_at(processes, number);
    program->is_known = false;
    free(MOVE(program->words));
    return id_map_set(&processes->latest, pid, previous_of(processes, number));
}

/* Forks are waited for too, and are not known. */
static void reap(struct processes *processes, const struct program_end *end) {
    uint32_t program = latest_of(processes, end->pid);
    processes_end(processes, program, end);
    for (; program; program = previous_of(processes, program)) {
        struct logged_program *own = processes_at(processes, program);
        if (MOVE_LEAVING(own->state, PROCESS_REAPED) == PROCESS_REAPED)
            return;
        own->exit_status = (uint8_t)end->exit_status;
    }
}

int processes_add_end(struct processes *processes, const struct program_end *end) {
    if (end->ending == ENDING_NOT_STARTED)
        return take_back(processes, end->pid);
    if (end->ending == ENDING_REAPED) {
        reap(processes, end);
        return 0;
    }
    int64_t program = processes_find(processes, end->pid, end->time_ns);
    if (program < 0)
        return (int)program;
    processes_end(processes, (uint32_t)program, end);
    return 0;
}
