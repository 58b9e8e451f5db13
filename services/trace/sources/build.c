#include "services/trace/sources/build.h"

#include <stdio.h>

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "libs/base/text.h"

enum {
    MAX_STEPS_UP = 3,
    MAX_HEADER_IMPACTS = 1000,
};

void logged_build_cleanup(struct logged_build *build) {
    vector_cleanup(&build->commands);
    id_map_cleanup(&build->indexes);
    string_table_cleanup(&build->path_texts);
    vector_cleanup(&build->paths);
    vector_cleanup(&build->uses);
    vector_cleanup(&build->lane_threads);
    processes_cleanup(&build->processes);
}

uint32_t build_short_path(struct draft *draft, const struct logged_build *build, const char *path) {
    char base[PATH_MAX], relative[PATH_MAX];
    bool may_fit = *path == '/' && *build->message->directory == '/' &&
                   path_format(base, "%s", build->message->directory) == 0;
    for (int steps = 0; may_fit && steps <= MAX_STEPS_UP && base[1]; steps++, path_go_up(base)) {
        const char *rest = path_below(path, base);
        if (rest && *rest && path_format(relative, "%.*s%s", 3 * steps, "../../../", rest + 1) == 0)
            return draft_string(draft, span_of_text(relative));
    }
    return draft_string(draft, span_of_text(path));
}

/* --- Who needs whom. */

struct file_state {
    uint32_t writer;       /* the latest command, plus 1 */
    uint32_t last_reader;  /* likewise */
    uint32_t reader_count; /* of compiles that have it beside their source */
    uint64_t reader_ns;
};

struct linker {
    struct run *run;
    const struct logged_build *build;
    VECTOR(struct file_state) files;
    VECTOR(uint32_t) need_places; /* for each command: its latest row among the needs, plus 1 */
};

static void linker_cleanup(struct linker *linker) {
    vector_cleanup(&linker->files);
    vector_cleanup(&linker->need_places);
}

static const char *path_text(const struct logged_build *build, uint32_t path) {
    return string_table_text(&build->path_texts, build->paths.items[path]);
}

static int add_need(struct linker *linker, const struct build_command *row, uint32_t path) {
    uint32_t index = linker->files.items[path].writer - 1;
    const struct logged_command *writer = &linker->build->commands.items[index];
    uint64_t lead_ns = row->start_ns - writer->row.start_ns, ready_ns = writer->row.duration_ns;
    /* cargo starts a dependent as soon as the metadata is there. */
    if (text_ends_with(path_text(linker->build, path), ".rmeta")) {
        ready_ns =
            writer->metadata_ns && writer->metadata_ns < ready_ns ? writer->metadata_ns : ready_ns;
        ready_ns = lead_ns < ready_ns ? lead_ns : ready_ns;
    }
    if (ready_ns > lead_ns)
        return 0;
    uint32_t *place = &linker->need_places.items[index];
    if (*place <= row->first_need) {
        *place = (uint32_t)linker->run->needs.count + 1;
        return vector_add(&linker->run->needs, index, ready_ns);
    }
    struct need *known = &linker->run->needs.items[*place - 1];
    known->ready_ns = ready_ns > known->ready_ns ? ready_ns : known->ready_ns;
    return 0;
}

static int link_command(struct linker *linker, uint32_t index) {
    const struct logged_build *build = linker->build;
    struct logged_command *command = &build->commands.items[index];
    struct file_state *files = linker->files.items;
    command->row.first_need = linker->run->needs.count;
    bool is_script = command->row.flags & COMMAND_IS_BUILD_SCRIPT;
    /* cargo runs a build script before its package, which no file of a tool's shows. */
    int r = command->package != ID_NONE && !is_script && files[command->package].writer
                ? add_need(linker, &command->row, command->package)
                : 0;
    for (uint32_t at = command->last_use; at; at = build->uses.items[at - 1]) {
        const uint32_t *words = &build->uses.items[at];
        for (const uint32_t *path = words + 2; path < words + 2 + words[0] && r == 0; path++) {
            struct file_state *file = &files[*path];
            if (MOVE_LEAVING(file->last_reader, index + 1) == index + 1)
                continue;
            r = file->writer ? add_need(linker, &command->row, *path) : 0;
            bool is_header = command->row.action == ACTION_COMPILE && *path != command->source;
            file->reader_count += is_header;
            file->reader_ns += is_header ? command->compile_ns : 0;
        }
    }
    for (uint32_t at = command->last_use; at; at = build->uses.items[at - 1]) {
        const uint32_t *words = &build->uses.items[at];
        for (uint32_t i = 0; i < words[1]; i++)
            files[words[2 + words[0] + i]].writer = index + 1;
    }
    if (command->package != ID_NONE && is_script)
        files[command->package].writer = index + 1;
    command->row.need_count = linker->run->needs.count - command->row.first_need;
    return r;
}

static int compare_impacts(const void *left, const void *right) {
    const struct header_impact *a = left;
    const struct header_impact *b = right;
    return COMPARE(b->compile_ns, a->compile_ns) ?: COMPARE(a->path, b->path);
}

/* A compile that links too reads objects and libraries. */
static int add_headers(struct draft *draft, const struct linker *linker) {
    static const char *const others[] = {".o", ".a", ".so", NULL};
    struct run *run = &draft->run;
    for (uint32_t i = 0; i < linker->files.count; i++) {
        const struct file_state *file = &linker->files.items[i];
        if (file->reader_count > 0 && !file->writer &&
            !text_matches_any(strrchr(path_text(linker->build, i), '.') ?: "", others) &&
            vector_add(&run->headers, i, file->reader_count, file->reader_ns) < 0)
            return -ENOMEM;
    }
    vector_sort(&run->headers, compare_impacts);
    if (run->headers.count > MAX_HEADER_IMPACTS)
        run->headers.count = MAX_HEADER_IMPACTS;
    VECTOR_EACH (header, &run->headers)
        header->path = build_short_path(draft, linker->build,
                                        path_text(linker->build, (uint32_t)header->path));
    return 0;
}

/* --- The order of commands. */

static int compare_commands(const void *left, const void *right) {
    const struct logged_command *a = left;
    const struct logged_command *b = right;
    return COMPARE(a->row.start_ns, b->row.start_ns) ?: COMPARE(a->id, b->id);
}

static int64_t add_thread(struct draft *draft, uint64_t lane) {
    int64_t thread = draft_thread(draft, 0, lane, NS_PER_SECOND);
    char name[32] = "build";
    if (lane > 0)
        snprintf(name, sizeof(name), "lane %d", (int)lane);
    if (thread >= 0) {
        draft->run.threads.items[thread].name = draft_string(draft, span_of_text(name));
        draft->run.threads.items[thread].process_name = draft_string(draft, span_of_text("build"));
    }
    return thread;
}

typedef VECTOR(uint64_t) end_vector;

/* Opens new lanes for the commands that have that value of COMMAND_HOLDS_OTHERS. */
static int fill_lanes(struct draft *draft, struct logged_build *build, uint64_t flag,
                      end_vector *ends) {
    size_t first_lane = ends->count;
    VECTOR_EACH (command, &build->commands) {
        if ((command->row.flags & COMMAND_HOLDS_OTHERS) != flag)
            continue;
        size_t lane = first_lane;
        while (lane < ends->count && ends->items[lane] >= command->row.start_ns)
            lane++;
        if (lane == MAX_LANES)
            return error_set(draft->err, -EFBIG, "a build runs %d commands at once at most",
                             MAX_LANES);
        if (vector_extend(ends, lane + 1) < 0)
            return -ENOMEM;
        ends->items[lane] = command_end_ns(&command->row);
        command->row.lane = lane + 1;
    }
    return 0;
}

/* A step that waits for commands is no further job, so the lanes of such steps come last. */
static int assign_lanes(struct draft *draft, struct logged_build *build) {
    AUTO(vector) end_vector ends = {0};
    int64_t r = fill_lanes(draft, build, 0, &ends);
    if (r < 0)
        return (int)r;
    r = fill_lanes(draft, build, COMMAND_HOLDS_OTHERS, &ends);
    for (size_t lane = 0; lane <= ends.count && r >= 0; lane++)
        if ((r = add_thread(draft, lane)) >= 0)
            r = vector_push(&build->lane_threads, (uint32_t)r);
    return (int)r;
}

static void count_command(TRACE(Build) *message, const struct logged_command *command) {
    uint32_t *const counts[] = {&message->unfinished_count, &message->hit_count,
                                &message->miss_count, &message->uncached_count};
    const struct build_command *row = &command->row;
    message->command_count++;
    ++*(row->action == ACTION_QUERY ? &message->query_count : counts[row->outcome]);
    message->time_saved_ns += row->saved_ns;
    Kiln__Cache__V1__PhaseProfile *profile = message->phase_profile;
#define X(name) profile->name += command->phases.name;
    if (row->outcome == OUTCOME_HIT || row->outcome == OUTCOME_MISS) {
        PHASE_COUNTERS(X)
    }
#undef X
    profile->hit_count = message->hit_count;
    profile->miss_count = message->miss_count;
}

/* A hit's phases have its wait. The log has that of the misses only within the build's sum, so they
 * share what the hits leave of it evenly: each has asked the store the same way. */
static void assign_store_waits(struct logged_build *build) {
    uint64_t rest_ns = build->message->store_use ? build->message->store_use->wait_ns : 0;
    uint64_t miss_count = 0;
    VECTOR_EACH (command, &build->commands) {
        uint64_t ns = command->phases.remote_wait_ns;
        rest_ns -= ns < rest_ns ? ns : rest_ns;
        miss_count += ns == 0 && command->row.outcome == OUTCOME_MISS;
    }
    uint64_t each_ns = rest_ns / (miss_count ?: 1);
    VECTOR_EACH (command, &build->commands) {
        struct build_command *row = &command->row;
        uint64_t ns = command->phases.remote_wait_ns;
        if (ns == 0 && row->outcome == OUTCOME_MISS)
            ns = each_ns;
        row->store_wait_ns = ns < row->duration_ns ? ns : row->duration_ns;
    }
}

void build_sort(struct logged_build *build) {
    vector_sort(&build->commands, compare_commands);
    VECTOR_EACH (command, &build->commands)
        if (command->row.outcome == OUTCOME_UNFINISHED)
            command->row.duration_ns = build->duration_ns - command->row.start_ns;
}

int build_arrange(struct draft *draft, struct logged_build *build) {
    AUTO(linker) struct linker linker = {&draft->run, .build = build};
    assign_store_waits(build);
    int r = assign_lanes(draft, build) ?: vector_extend(&linker.files, build->paths.count)
                ?: vector_extend(&linker.need_places, build->commands.count);
    for (uint32_t i = 0; i < build->commands.count && r == 0; i++) {
        const struct logged_command *command = &build->commands.items[i];
        count_command(build->message, command);
        r = link_command(&linker, i) ?: id_map_set(&build->indexes, command->id, i)
                ?: vector_push(&draft->run.commands, command->row);
    }
    vector_cleanup(&build->uses);
    return r ?: add_headers(draft, &linker);
}

/* --- Events. */

static int find_nest(struct draft *draft, const struct logged_build *build, uint32_t index,
                     struct nest *ret) {
    const struct build_command *row = &build->commands.items[index].row;
    int64_t function = draft_function_worded(draft, (uint32_t)row->name);
    *ret = (struct nest){index, build->lane_threads.items[row->lane], (uint32_t)function,
                         build->origin_ticks + row->start_ns,
                         build->origin_ticks + command_end_ns(row)};
    return function < 0 ? (int)function : 0;
}

int build_find_nest(struct draft *draft, struct logged_build *build, uint64_t command_id,
                    struct nest *ret) {
    uint32_t index = id_map_find(&build->indexes, command_id);
    if (index == ID_NONE || build->commands.items[index].has_profile)
        return 0;
    return find_nest(draft, build, index, ret) ?: spool_break(&draft->spool, ret->thread, draft->err) ?: 1;
}

static int add_call(struct draft *draft, const struct nest *nest) {
    return draft_add_event(draft, nest->thread, nest->start_ticks, nest->function, EVENT_ENTER)
               ?: draft_add_event(draft, nest->thread, nest->end_ticks, nest->function, EVENT_EXIT);
}

int build_add_events(struct draft *draft, const struct logged_build *build) {
    int64_t whole =
        draft_function_worded(draft, draft_string(draft, span_of_text("the whole build")));
    if (whole < 0)
        return (int)whole;
    draft->run.functions.items[whole].item = ID_NONE;
    int r = add_call(draft,
                     &(struct nest){0, build->lane_threads.items[0], (uint32_t)whole,
                                    build->origin_ticks, build->origin_ticks + build->duration_ns});
    VECTOR_EACH (thread, &build->lane_threads)
        r = r ?: spool_break(&draft->spool, *thread, draft->err);
    for (uint32_t i = 0; i < build->commands.count && r == 0; i++) {
        struct nest nest;
        r = find_nest(draft, build, i, &nest)
                ?: build->commands.items[i].has_profile
                   ? spool_break(&draft->spool, nest.thread, draft->err)
                   : add_call(draft, &nest);
    }
    return r;
}
