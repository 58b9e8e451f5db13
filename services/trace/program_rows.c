#include "services/trace/program_rows.h"

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"

#define MAX_TRIFLE_NS (100 * NS_PER_MS)

int program_rows_add_shares(struct pager *pager, const struct schedule *schedule, size_t limit) {
    AUTO(vector) time_share_vector shares = {0};
    int r = program_times_rank(schedule->run, &schedule->programs, &shares);
    if (r < 0)
        return r;
    for (; shares.count - 1 > limit && shares.count > 1; shares.count--) {
        struct time_share *rest = &shares.items[limit];
        rest->name = "everything else";
        rest->share_ns += vector_last(&shares)->share_ns;
        rest->count += vector_last(&shares)->count;
        rest->inner_count += vector_last(&shares)->inner_count;
    }
    VECTOR_EACH (share, &shares) {
        TRACE(TimeShare) row = TRACE_INIT(TIME_SHARE);
        row.name = (char *)share->name;
        row.wall_ns = share->share_ns;
        row.count = (uint32_t)share->count;
        row.inner_count = (uint32_t)share->inner_count;
        r = pager_add(pager, &row.base);
        if (r < 0)
            return r;
    }
    return 0;
}

/* --- The path. */

typedef VECTOR(TRACE(PathPart)) part_vector;

uint64_t program_rows_path_ns(const struct schedule *schedule) {
    return schedule->run->programs.count ? schedule->path.duration_ns : schedule->critical_ns;
}

static TRACE(PathPart) make_part(const struct run *run, uint64_t name, uint64_t command,
                                 uint64_t duration_ns) {
    TRACE(PathPart) row = TRACE_INIT(PATH_PART);
    row.name = run_text(run, name);
    row.duration_ns = duration_ns;
    row.command_number = (uint32_t)command;
    if (command)
        row.outcome = rows_outcome(&run->commands.items[command - 1]);
    return row;
}

static int list_parts(const struct schedule *schedule, part_vector *ret) {
    const struct run *run = schedule->run;
    for (size_t i = 0; run->programs.count == 0 && i < schedule->critical_path.count; i++) {
        uint32_t index = schedule->critical_path.items[i];
        const struct build_command *command = &run->commands.items[index];
        if (vector_push(ret, make_part(run, command->name, index + 1, command->duration_ns)) < 0)
            return -ENOMEM;
    }
    VECTOR_EACH (part, &schedule->path.parts) {
        const struct build_program *program = &run->programs.items[part->program];
        /* Such as the shell around a command. */
        if (!program->command && part->duration_ns < schedule->path.duration_ns / 100 &&
            part->duration_ns < MAX_TRIFLE_NS)
            continue;
        if (vector_push(ret, make_part(run, program->name, program->command, part->duration_ns)) <
            0)
            return -ENOMEM;
        vector_last(ret)->program_number = part->program + 1;
    }
    return 0;
}

static int compare_descending(const void *left, const void *right) {
    return COMPARE(*(const uint64_t *)right, *(const uint64_t *)left);
}

int program_rows_add_path(struct pager *pager, const struct schedule *schedule, size_t limit) {
    AUTO(vector) part_vector parts = {0};
    AUTO(vector) VECTOR(uint64_t) durations = {0};
    int r = list_parts(schedule, &parts);
    if (r < 0)
        return r;
    VECTOR_EACH (part, &parts)
        if (vector_push(&durations, part->duration_ns) < 0)
            return -ENOMEM;
    vector_sort(&durations, compare_descending);
    uint64_t least_ns = durations.count > limit ? durations.items[limit] + 1 : 0;
    VECTOR_EACH (part, &parts) {
        r = part->duration_ns >= least_ns ? pager_add(pager, &part->base) : 0;
        if (r < 0)
            return r;
    }
    return 0;
}

/* --- The tree. */

struct links {
    uint32_t first_child;
    uint32_t next_sibling;
};

static int add_program(struct pager *pager, const struct schedule *schedule, uint32_t number,
                       uint32_t depth) {
    const struct run *run = schedule->run;
    const struct build_program *program = &run->programs.items[number - 1];
    TRACE(Program) row = TRACE_INIT(PROGRAM);
    row.number = number;
    row.parent_number = (uint32_t)program->parent;
    row.depth = depth;
    row.name = run_text(run, program->name);
    row.command_line = run_text(run, program->command_line);
    row.command_number = (uint32_t)program->command;
    row.start_ns = program->start_ns;
    row.duration_ns = program->duration_ns;
    row.own_ns = schedule->programs.times.items[number - 1].own_ns;
    row.cpu_ns = program->cpu_ns;
    row.peak_bytes = program->peak_bytes;
    row.exit_status = (uint32_t)program->exit_status;
    row.is_unfinished = program->is_unfinished != 0;
    row.folded_count = (uint32_t)program->folded_count;
    row.folded_ns = program->folded_ns;
    row.track = (uint32_t)program->track;
    row.track_depth = (uint32_t)program->track_depth;
    return pager_add(pager, &row.base);
}

int program_rows_add_tree(struct pager *pager, const struct schedule *schedule) {
    const struct run *run = schedule->run;
    /* By number, so the first has the top as its child. */
    AUTO(memory) struct links *links = calloc(run->programs.count + 1, sizeof(*links));
    if (!links)
        return -ENOMEM;
    for (uint32_t number = (uint32_t)run->programs.count; number > 0; number--) {
        struct links *parent = &links[run->programs.items[number - 1].parent];
        links[number].next_sibling = MOVE_LEAVING(parent->first_child, number);
    }
    for (uint32_t number = links->first_child, depth = 0; number;) {
        int r = add_program(pager, schedule, number, depth);
        if (r < 0)
            return r;
        if (links[number].first_child) {
            number = links[number].first_child;
            depth++;
            continue;
        }
        for (; number && !links[number].next_sibling; depth--)
            number = (uint32_t)run->programs.items[number - 1].parent;
        number = links[number].next_sibling;
    }
    return 0;
}
