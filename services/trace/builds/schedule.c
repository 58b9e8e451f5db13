#include "services/trace/builds/schedule.h"

#include "libs/base/cleanup.h"
#include "services/trace/run/stretches.h"

void schedule_cleanup(struct schedule *schedule) {
    vector_cleanup(&schedule->critical_path);
    vector_cleanup(&schedule->alone_ns);
    program_times_cleanup(&schedule->programs);
    program_path_cleanup(&schedule->path);
}

static uint64_t less(uint64_t value, uint64_t cut) {
    return value > cut ? value - cut : 0;
}

static uint64_t smaller(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

/* When a command could start at the earliest, and the need that holds it until then. */
typedef VECTOR(struct earliest {
    uint64_t start_ns;
    uint32_t held_by; /* plus 1, or 0 */
}) earliest_vector;

/* Gives the command that would end last, plus 1. `cuts_ns` may be NULL. */
static int64_t find_earliest(const struct run *run, const uint64_t *cuts_ns, earliest_vector *ret,
                             uint64_t *ret_end_ns) {
    if (vector_extend(ret, run->commands.count) < 0)
        return -ENOMEM;
    int64_t last = 0;
    *ret_end_ns = 0;
    for (uint32_t i = 0; i < run->commands.count; i++) {
        const struct build_command *command = &run->commands.items[i];
        struct earliest *own = &ret->items[i];
        for (uint64_t n = 0; n < command->need_count; n++) {
            const struct need *need = &run->needs.items[command->first_need + n];
            uint64_t ready_ns = ret->items[need->command].start_ns +
                                less(need->ready_ns, cuts_ns ? cuts_ns[need->command] : 0);
            if (ready_ns > own->start_ns)
                *own = (struct earliest){ready_ns, (uint32_t)need->command + 1};
        }
        uint64_t end_ns = own->start_ns + less(command->duration_ns, cuts_ns ? cuts_ns[i] : 0);
        if (end_ns > *ret_end_ns && !(command->flags & COMMAND_HOLDS_OTHERS)) {
            *ret_end_ns = end_ns;
            last = i + 1;
        }
    }
    return last;
}

static int find_critical_path(struct schedule *schedule) {
    AUTO(vector) earliest_vector earliest = {0};
    int64_t last = find_earliest(schedule->run, NULL, &earliest, &schedule->critical_ns);
    size_t count = 0;
    for (int64_t at = last; at > 0; at = earliest.items[at - 1].held_by)
        count++;
    if (last < 0 || vector_extend(&schedule->critical_path, count) < 0)
        return -ENOMEM;
    for (int64_t at = last; count > 0; at = earliest.items[at - 1].held_by)
        schedule->critical_path.items[--count] = (uint32_t)at - 1;
    return 0;
}

struct turn {
    uint64_t time_ns;
    uint32_t command;
    bool is_start;
};

static int compare_turns(const void *left, const void *right) {
    const struct turn *a = left;
    const struct turn *b = right;
    return COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->is_start, b->is_start);
}

static int sweep(struct schedule *schedule, uint64_t tight_bytes) {
    const struct run *run = schedule->run;
    AUTO(vector) VECTOR(struct turn) turns = {0};
    int r = vector_extend(&schedule->alone_ns, run->commands.count);
    for (uint32_t i = 0; i < run->commands.count && r == 0; i++) {
        const struct build_command *command = &run->commands.items[i];
        if (command->flags & COMMAND_HOLDS_OTHERS)
            continue;
        schedule->work_ns += command->duration_ns;
        schedule->lane_count =
            command->lane > schedule->lane_count ? command->lane : schedule->lane_count;
        if (command->duration_ns > 0)
            r = vector_add(&turns, command->start_ns, i, true)
                    ?: vector_add(&turns, command_end_ns(command), i, false);
    }
    vector_sort(&turns, compare_turns);
    uint64_t now_ns = 0, count = 0, bytes = 0;
    uint32_t running = 0; /* their indexes, XORed: so the index of a lone one */
    for (size_t i = 0; i < turns.count && r == 0; i++) {
        const struct turn *turn = &turns.items[i];
        uint64_t ns = turn->time_ns - MOVE_LEAVING(now_ns, turn->time_ns);
        schedule->busy_ns += count > 0 ? ns : 0;
        schedule->tight_ns += bytes > tight_bytes ? ns : 0;
        if (count == 1)
            schedule->alone_ns.items[running] += ns;
        uint64_t own_bytes = run->commands.items[turn->command].peak_bytes;
        running ^= turn->command;
        count = turn->is_start ? count + 1 : count - 1;
        bytes = turn->is_start ? bytes + own_bytes : bytes - own_bytes;
        schedule->peak_count = bytes > schedule->peak_bytes ? count : schedule->peak_count;
        schedule->peak_bytes = bytes > schedule->peak_bytes ? bytes : schedule->peak_bytes;
    }
    return r;
}

int schedule_make(const struct run *run, uint64_t tight_bytes, struct schedule *ret) {
    ret->run = run;
    int r = sweep(ret, tight_bytes);
    if (r < 0)
        return r;
    r = find_critical_path(ret);
    if (r < 0)
        return r;
    r = program_times_make(run, &ret->programs);
    if (r < 0)
        return r;
    return program_path_find(run, &ret->programs, &ret->path);
}

/* No more than is cut; nor than the time that those commands cover; nor than would take the build
 * below its new critical path, or below its new work spread evenly over its lanes. */
int schedule_bound_saving(const struct schedule *schedule, const uint64_t *cuts_ns, uint64_t *ret) {
    const struct run *run = schedule->run;
    AUTO(vector) stretch_vector stretches = {0};
    AUTO(vector) earliest_vector earliest = {0};
    uint64_t cut_ns = 0, critical_ns;
    for (size_t i = 0; i < run->commands.count; i++) {
        const struct build_command *command = &run->commands.items[i];
        cut_ns += smaller(cuts_ns[i], command->duration_ns);
        if (cuts_ns[i] > 0 &&
            vector_add(&stretches, command->start_ns, command_end_ns(command)) < 0)
            return -ENOMEM;
    }
    if (find_earliest(run, cuts_ns, &earliest, &critical_ns) < 0)
        return -ENOMEM;
    uint64_t spread_ns = less(schedule->work_ns, cut_ns) / (schedule->lane_count ?: 1);
    *ret = smaller(smaller(cut_ns, stretches_cover_ns(&stretches)),
                   less(schedule->busy_ns, critical_ns > spread_ns ? critical_ns : spread_ns));
    return 0;
}
