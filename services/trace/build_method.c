/* ReadBuild. */
#include <inttypes.h>
#include <stdio.h>

#include "services/trace/builds/causes.h"
#include "services/trace/program_rows.h"
#include "services/trace/rows.h"
#include "services/trace/services.h"

enum {
    MAX_NEEDS = 10000,
};

struct report {
    struct view view;
    size_t limit;
    struct schedule schedule;
    struct advice_list advice;
    struct arena arena;
    struct pager pager;
};

static void report_cleanup(struct report *report) {
    schedule_cleanup(&report->schedule);
    advice_list_cleanup(&report->advice);
    arena_cleanup(&report->arena);
    pager_cleanup(&report->pager);
}

static const char *dominant_phase(const Kiln__Cache__V1__PhaseProfile *profile) {
    const char *name = "";
    uint64_t most_ns = 0;
#define X(phase)                                    \
    if (profile && profile->phase##_ns > most_ns) { \
        most_ns = profile->phase##_ns;              \
        name = #phase;                              \
    }
    HIT_PHASES(X)
#undef X
    return name;
}

static void describe(const struct report *report, TRACE(ReadBuildResponse) *response) {
    const TRACE(Run) *run = response->run = (TRACE(Run) *)report->view.summary;
    const TRACE(Build) *build = run->build;
    const struct schedule *schedule = &report->schedule;
    uint64_t count = (uint64_t)build->hit_count + build->miss_count + build->uncached_count;
    response->wall_ns = run->duration_ns;
    response->hit_rate = count ? build->hit_count / (double)count : 0;
    response->dominant_hit_phase = (char *)dominant_phase(build->phase_profile);
    response->command_ns = schedule->work_ns;
    response->critical_path_ns = schedule->critical_ns;
    response->critical_path_length = (uint32_t)schedule->critical_path.count;
    response->whole_path_ns = program_rows_path_ns(schedule);
    response->lane_count = (uint32_t)schedule->lane_count;
    uint64_t cpu_ns = 0;
    VECTOR_EACH (command, &report->view.run->commands) {
        cpu_ns += command->flags & COMMAND_HOLDS_OTHERS ? 0 : command->cpu_ns;
        response->link_ns += command->action == ACTION_LINK ? command->duration_ns : 0;
    }
    /* A build may leave its work to a server, whose time is not its own. */
    cpu_ns = build->cpu_ns > cpu_ns ? build->cpu_ns : cpu_ns;
    double share = (double)cpu_ns / ((double)(run->duration_ns ?: 1) * (build->core_count ?: 1));
    response->busy_share = share < 1 ? share : 1;
    VECTOR_EACH (compile, &report->view.run->compiles) {
        response->profile_count++;
        response->front_end_ns += compile->front_end_ns;
        response->back_end_ns += compile->back_end_ns;
        response->link_ns += compile->link_ns;
    }
}

static int add_causes(struct report *report) {
    AUTO(vector) cause_vector causes = {0};
    int r = causes_rank(report->view.run, &causes);
    for (size_t i = 0; i < causes.count && i < report->limit && r == 0; i++) {
        Kiln__Cache__V1__CauseTotal row = KILN__CACHE__V1__CAUSE_TOTAL__INIT;
        row.count = causes.items[i].count;
        row.duration_ns = causes.items[i].duration_ns;
        r = rows_make_cause(&report->arena, report->view.run, causes.items[i].first, &row.cause)
                ?: pager_add(&report->pager, &row.base);
    }
    return r;
}

static int add_command(struct report *report, const char *field, size_t index) {
    const struct run *run = report->view.run;
    const struct build_command *command = &run->commands.items[index];
    TRACE(Command) row = TRACE_INIT(COMMAND);
    row.index = (uint32_t)index;
    row.name = run_text(run, command->name);
    row.tool = run_text(run, command->tool);
    row.source = run_text(run, command->source);
    row.output = run_text(run, command->output);
    row.action = (TRACE(Action))(command->action + 1);
    row.outcome = rows_outcome(command);
    row.exit_status = (uint32_t)command->exit_status;
    row.start_ns = command->start_ns;
    row.duration_ns = command->duration_ns;
    row.lane = (uint32_t)command->lane;
    enum {
        ID_BYTES = 17
    };
    if (!(row.id = arena_new_array(&report->arena, ID_BYTES, 1)))
        return -ENOMEM;
    snprintf(row.id, command->id ? ID_BYTES : 1, "%" PRIx64, command->id);
    row.cpu_ns = command->cpu_ns;
    row.peak_bytes = command->peak_bytes;
    row.time_saved_ns = command->saved_ns;
    row.n_needs = command->need_count < MAX_NEEDS ? command->need_count : MAX_NEEDS;
    if (!(row.needs = arena_new_array(&report->arena, row.n_needs + 1, sizeof(*row.needs))))
        return -ENOMEM;
    for (size_t i = 0; i < row.n_needs; i++)
        row.needs[i] = (uint32_t)run->needs.items[command->first_need + i].command;
    return rows_make_cause(&report->arena, run, command, &row.cause)
               ?: pager_add_to(&report->pager, field, &row.base);
}

struct ranked {
    uint64_t key;
    size_t index;
};

static int compare_ranked(const void *left, const void *right) {
    const struct ranked *a = left;
    const struct ranked *b = right;
    return COMPARE(b->key, a->key) ?: COMPARE(a->index, b->index);
}

/* Of the commands that ran, by the member at that offset. */
static int add_greatest(struct report *report, const char *field, size_t offset) {
    AUTO(vector) VECTOR(struct ranked) order = {0};
    const struct run *run = report->view.run;
    int r = 0;
    for (size_t i = 0; i < run->commands.count && r == 0; i++) {
        uint64_t key = *(const uint64_t *)((const char *)&run->commands.items[i] + offset);
        r = key > 0 && command_ran(&run->commands.items[i]) ? vector_add(&order, key, i) : 0;
    }
    vector_sort(&order, compare_ranked);
    for (size_t i = 0; i < order.count && i < report->limit && r == 0; i++)
        r = add_command(report, field, order.items[i].index);
    return r;
}

static int add_headers(struct report *report) {
    const struct run *run = report->view.run;
    int r = 0;
    for (size_t i = 0; i < run->headers.count && i < report->limit && r == 0; i++) {
        TRACE(HeaderImpact) row = TRACE_INIT(HEADER_IMPACT);
        row.path = run_text(run, run->headers.items[i].path);
        row.compile_count = (uint32_t)run->headers.items[i].compile_count;
        row.compile_ns = run->headers.items[i].compile_ns;
        r = pager_add(&report->pager, &row.base);
    }
    return r;
}

static int add_profiles(struct report *report, struct quota *quota, struct error *err) {
    const struct run *run = report->view.run;
    AUTO(summary) struct summary summary = {0};
    AUTO(cost_report) struct cost_report costs = {0};
    int r = rows_add_compiles(&report->pager, run, report->limit)
                ?: (run->items.count > 0 ? summary_make(&report->view, quota, &summary, err) : 0)
                ?: cost_report_make(run, &costs);
    size_t count = 0;
    VECTOR_EACH (row, &summary.rows)
        if (r == 0 && row->is_item && count++ < report->limit)
            r = rows_add_item(&report->pager, run, &summary, row);
    return r ?: rows_add_costs(&report->pager, &report->arena, run, &costs, report->limit, false);
}

static int add_programs(struct report *report, bool has_tree) {
    int r = program_rows_add_shares(&report->pager, &report->schedule, report->limit);
    if (r < 0)
        return r;
    r = program_rows_add_path(&report->pager, &report->schedule,
                              report->limit == SIZE_MAX ? SIZE_MAX : 2 * report->limit);
    if (r < 0 || !has_tree)
        return r;
    return program_rows_add_tree(&report->pager, &report->schedule);
}

int handle_read_build(struct rpc_call *call, const TRACE(ReadBuildRequest) *request,
                      struct error *err) {
    AUTO(stored_run) struct stored_run stored;
    TRACE(ReadBuildResponse) response = TRACE_INIT(READ_BUILD_RESPONSE);
    AUTO(report)
    struct report report = {.limit = request->limit ?: SIZE_MAX,
                            .pager = {call, &response.base, .err = err}};
    int r = open_view(call, request->run_id, "", &stored, &report.view, err);
    if (r < 0)
        return r;
    const TRACE(Run) *summary = report.view.summary;
    if (!summary->build)
        return error_set(err, -EINVAL, "run %s is no build; `kiln build` makes those", summary->id);
    if ((r = advice_make_schedule(summary, report.view.run, &report.schedule)
                 ?: advice_find(summary, &report.schedule, &report.advice)) < 0)
        return r;
    describe(&report, &response);
    r = add_causes(&report);
    VECTOR_EACH (index, &report.schedule.critical_path)
        r = r ?: add_command(&report, "critical_path", *index);
    r = r ?: add_greatest(&report, "slowest", offsetof(struct build_command, duration_ns))
          ?: add_greatest(&report, "hungriest", offsetof(struct build_command, peak_bytes))
          ?: add_headers(&report) ?: add_profiles(&report, rpc_call_claim(call)->quota, err)
          ?: rows_add_advice(&report.pager, &report.advice);
    for (size_t i = 0; !request->no_commands && i < report.view.run->commands.count && r == 0; i++)
        r = add_command(&report, "commands", i);
    if (r < 0)
        return r;
    r = add_programs(&report, !request->no_commands);
    return r < 0 ? r : pager_flush(&report.pager);
}
