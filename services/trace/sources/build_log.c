/* The log of `kiln build`: see libs/build_log/log.h. */
#include <inttypes.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "libs/build_log/store_use.h"
#include "services/trace/sources/program_tracks.h"
#include "services/trace/sources/program_tree.h"
#include "services/trace/sources/source.h"

/* About a year. */
#define MAX_BUILD_NS (UINT64_C(1) << 55)
#define MAX_AMOUNT (UINT64_C(1) << 44)
/* What the numbers of JSON hold exactly. */
#define MAX_TOTAL (UINT64_C(1) << 53)

struct reader {
    struct source *source;
    struct draft *draft;
    struct logged_build *build;
    uint64_t origin_ns;
    bool is_finished;
    struct id_map path_indexes; /* by id of `path_texts` */
    struct id_map table_indexes;
    VECTOR(struct table { VECTOR(uint32_t) paths; }) tables;
    struct buffer text;
    uint64_t damaged_count;
};

static void reader_cleanup(struct reader *reader) {
    id_map_cleanup(&reader->path_indexes);
    id_map_cleanup(&reader->table_indexes);
    VECTOR_EACH (table, &reader->tables)
        vector_cleanup(&table->paths);
    vector_cleanup(&reader->tables);
    buffer_cleanup(&reader->text);
}

static int too_many(const struct reader *reader, int limit, const char *what) {
    return error_set(reader->draft->err, -EFBIG, "a build has %d %s at most", limit, what);
}

static uint64_t at_most(uint64_t value, uint64_t limit) {
    return value < limit ? value : limit;
}

static uint64_t take_time(struct reader *reader, uint64_t ns) {
    ns = at_most(ns > reader->origin_ns ? ns - reader->origin_ns : 0, MAX_BUILD_NS);
    reader->build->duration_ns = ns > reader->build->duration_ns ? ns : reader->build->duration_ns;
    return ns;
}

static uint32_t add_text(struct reader *reader, const char *text) {
    return draft_string(reader->draft, span_of_text(text));
}

/* Gives ID_NONE for an empty one. */
static int64_t add_path(struct reader *reader, const char *path) {
    struct logged_build *build = reader->build;
    uint32_t text =
        string_table_add(&build->path_texts, (struct span){path, strnlen(path, PATH_MAX)});
    uint32_t *index = id_map_at(&reader->path_indexes, text);
    if (!index || build->path_texts.bytes.failed)
        return -ENOMEM;
    if (*index != ID_NONE || text == 0)
        return *index;
    if (build->paths.count == MAX_BUILD_PATHS)
        return too_many(reader, MAX_BUILD_PATHS, "files");
    *index = (uint32_t)build->paths.count;
    return vector_push(&build->paths, text) ?: (int64_t)*index;
}

/* --- Records. Each returns -EBADMSG for one that makes no sense. */

static int read_begin(struct reader *reader, struct cursor *in) {
    struct build_begin begin = build_log_get_begin(in);
    struct draft *draft = reader->draft;
    if (in->failed || reader->build->message)
        return -EBADMSG;
    TRACE(Build) *message = arena_new_array(&draft->arena, 1, sizeof(*message));
    Kiln__Cache__V1__PhaseProfile *phases = arena_new_array(&draft->arena, 1, sizeof(*phases));
    if (!message || !phases)
        return -ENOMEM;
    *message = (TRACE(Build))TRACE_INIT(BUILD);
    kiln__cache__v1__phase_profile__init(message->phase_profile = phases);
    message->command =
        draft_copy(draft, (struct span){begin.command, strnlen(begin.command, PATH_MAX)});
    message->directory =
        draft_copy(draft, (struct span){begin.directory, strnlen(begin.directory, PATH_MAX)});
    message->start_unix_ns = (int64_t)at_most(begin.unix_ns, TIME_BIAS_NS);
    message->core_count = (uint32_t)at_most(begin.core_count ?: 1, UINT16_MAX);
    message->memory_bytes = begin.memory_bytes;
    message->is_profiled = begin.is_profiled != 0;
    message->is_interrupted = true;
    draft->summary.build = reader->build->message = message;
    reader->build->origin_ticks = TIME_BIAS_NS + (uint64_t)message->start_unix_ns;
    reader->origin_ns = begin.time_ns;
    return 0;
}

/* Those of the import's start prevail. */
static int read_label(struct reader *reader, struct cursor *in) {
    const char *key = cursor_string(in);
    const char *value = cursor_string(in);
    const TRACE(Run) *summary = &reader->draft->summary;
    for (size_t i = 0; i < summary->n_labels; i++)
        if (strcmp(summary->labels[i]->key, key) == 0)
            return 0;
    return in->failed ? -EBADMSG : draft_add_label(reader->draft, key, value);
}

static uint32_t name_command(struct reader *reader, const struct command_start *start,
                             const struct build_command *row) {
    const char *subject = start->action == ACTION_CRATE
                              ? start->crate
                              : run_text(&reader->draft->run, row->source ?: row->output);
    /* A step that is no script has its own program as its source. */
    if (start->action == ACTION_STEP && strcmp(path_basename(subject), start->tool) == 0)
        subject = "";
    reader->text.size = 0;
    buffer_printf(&reader->text, "%s%s%s", start->action == ACTION_LINK ? "link" : start->tool,
                  *subject || start->action == ACTION_QUERY ? " " : "",
                  start->action == ACTION_QUERY ? "(a query)" : subject);
    return draft_string(reader->draft, buffer_span(&reader->text));
}

static int read_start(struct reader *reader, struct cursor *in) {
    struct command_start start = build_log_get_start(in);
    struct logged_build *build = reader->build;
    if (in->failed || id_map_find(&build->indexes, start.id) != ID_NONE)
        return -EBADMSG;
    if (build->commands.count == MAX_COMMANDS)
        return too_many(reader, MAX_COMMANDS, "commands");
    struct build_command row = {
        .tool = add_text(reader, start.tool),
        .source = build_short_path(reader->draft, build, start.source),
        .output = build_short_path(reader->draft, build, start.output),
        .action = start.action,
        .flags = start.flags,
        .id = start.id,
        .start_ns = take_time(reader, start.time_ns),
    };
    row.name = name_command(reader, &start, &row);
    int64_t source = add_path(reader, start.source);
    int64_t package = source < 0 ? source : add_path(reader, start.package);
    if (package < 0)
        return (int)package;
    int64_t program = start.pid ? processes_find(&build->processes, start.pid, row.start_ns) : 0;
    if (program < 0 || id_map_set(&build->indexes, start.id, (uint32_t)build->commands.count) < 0)
        return -ENOMEM;
    if (program)
        processes_at(&build->processes, (uint32_t)program)->is_command = true;
    return vector_add(&build->commands, row, start.id, .source = (uint32_t)source,
                      .package = (uint32_t)package, .program = (uint32_t)program);
}

static struct logged_command *find_command(const struct reader *reader, uint64_t id) {
    uint32_t index = id_map_find(&reader->build->indexes, id);
    return index == ID_NONE ? NULL : &reader->build->commands.items[index];
}

/* The cause's subject may be a path, and its text then has that too. */
static void take_cause(struct reader *reader, const struct command_end *end,
                       struct build_command *row) {
    row->cause_kind = add_text(reader, end->cause_kind);
    row->cause_reason = add_text(reader, end->cause_reason);
    row->cause_subject = build_short_path(reader->draft, reader->build, end->cause_subject);
    const char *at = *end->cause_subject ? strstr(end->cause_text, end->cause_subject) : NULL;
    reader->text.size = 0;
    if (at)
        buffer_printf(&reader->text, "%.*s%s%s", (int)(at - end->cause_text), end->cause_text,
                      run_text(&reader->draft->run, row->cause_subject),
                      at + strlen(end->cause_subject));
    row->cause_text = draft_string(reader->draft,
                                   at ? buffer_span(&reader->text) : span_of_text(end->cause_text));
}

static int read_end(struct reader *reader, struct cursor *in) {
    struct command_end end = build_log_get_end(in);
    struct logged_command *command = in->failed ? NULL : find_command(reader, end.id);
    if (!command || command->row.outcome != OUTCOME_UNFINISHED)
        return -EBADMSG;
    struct build_command *row = &command->row;
    uint64_t end_ns = take_time(reader, end.time_ns);
    row->duration_ns = end_ns > row->start_ns ? at_most(end_ns - row->start_ns, MAX_AMOUNT * 8) : 0;
    row->outcome = end.outcome;
    row->flags |= end.flags;
    row->exit_status = at_most(end.exit_status, UINT8_MAX);
    row->cpu_ns = end.cpu_ns;
    row->peak_bytes = at_most(end.peak_bytes, MAX_AMOUNT);
    row->saved_ns = end.saved_ns;
    row->output_bytes = at_most(end.output_bytes, MAX_AMOUNT);
    row->debug_bytes = at_most(end.debug_bytes, row->output_bytes);
    row->linker = add_text(reader, end.linker);
    take_cause(reader, &end, row);
    command->compile_ns = end.outcome == OUTCOME_HIT ? end.compile_ns : row->duration_ns;
    command->metadata_ns = end.metadata_ns;
#define X(name) command->phases.name += end.phases.name;
    PHASE_COUNTERS(X)
#undef X
    return 0;
}

static struct table *find_table(struct reader *reader, uint64_t id) {
    uint32_t *index = id_map_at(&reader->table_indexes, id);
    if (index && *index == ID_NONE && vector_extend(&reader->tables, reader->tables.count + 1) == 0)
        *index = (uint32_t)reader->tables.count - 1;
    return index && *index != ID_NONE ? &reader->tables.items[*index] : NULL;
}

static int read_paths(struct reader *reader, struct cursor *in) {
    if (reader->tables.count >= 2 * MAX_COMMANDS)
        return too_many(reader, MAX_COMMANDS, "commands");
    struct table *table = find_table(reader, cursor_number(in));
    if (!table || cursor_number(in) != table->paths.count)
        return table ? -EBADMSG : -ENOMEM;
    int64_t r = 0;
    while (r >= 0 && in->rest.size > 0) {
        const char *path = cursor_string(in);
        r = *path ? add_path(reader, path) : -EBADMSG;
        r = r < 0 ? r : vector_push(&table->paths, (uint32_t)r);
    }
    return (int)r;
}

static int read_uses(struct reader *reader, struct cursor *in, const struct table *table,
                     size_t count_at) {
    struct logged_build *build = reader->build;
    uint64_t count = cursor_number_below(in, in->rest.size + 1);
    if (build->uses.count + count > MAX_FILE_USES)
        return too_many(reader, MAX_FILE_USES, "uses of files");
    if (!vector_reserve(&build->uses, count))
        return -ENOMEM;
    build->uses.items[count_at] = (uint32_t)count;
    for (; count > 0 && !in->failed; count--) {
        uint64_t number = cursor_number(in);
        in->failed |= number >= table->paths.count;
        build->uses.items[build->uses.count++] = in->failed ? 0 : table->paths.items[number];
    }
    return in->failed ? -EBADMSG : 0;
}

static int read_files(struct reader *reader, struct cursor *in) {
    struct logged_build *build = reader->build;
    struct logged_command *command = find_command(reader, cursor_number(in));
    uint32_t index = id_map_find(&reader->table_indexes, cursor_number(in));
    const struct table *table =
        index == ID_NONE ? &(struct table){0} : &reader->tables.items[index];
    struct phases phases = build_log_get_phases(in);
    if (!command || command->row.outcome != OUTCOME_UNFINISHED)
        return -EBADMSG;
    size_t start = build->uses.count;
    int r = vector_extend(&build->uses, start + 3) ?: read_uses(reader, in, table, start + 1)
                ?: read_uses(reader, in, table, start + 2);
    if (r < 0) {
        build->uses.count = start;
        return r;
    }
    build->uses.items[start] = MOVE_LEAVING(command->last_use, (uint32_t)start + 1);
    phases.remote_wait_ns = in->rest.size > 0 ? cursor_number(in) : 0;
    command->phases = phases;
    return 0;
}

static int read_program_start(struct reader *reader, struct cursor *in) {
    struct program_start start = program_log_get_start(in);
    if (in->failed)
        return -EBADMSG;
    start.time_ns = take_time(reader, start.time_ns);
    return processes_add_start(&reader->build->processes, &start);
}

static int read_program_end(struct reader *reader, struct cursor *in) {
    struct program_end end = program_log_get_end(in);
    if (in->failed)
        return -EBADMSG;
    end.time_ns = take_time(reader, end.time_ns);
    return processes_add_end(&reader->build->processes, &end);
}

static int read_finish(struct reader *reader, struct cursor *in) {
    struct build_finish finish = build_log_get_finish(in);
    if (in->failed)
        return -EBADMSG;
    TRACE(Build) *message = reader->build->message;
    take_time(reader, finish.time_ns);
    message->exit_status = (uint32_t)at_most(finish.exit_status, UINT8_MAX);
    message->is_interrupted = finish.is_interrupted != 0;
    message->cpu_ns = finish.cpu_ns;
    message->oom_kill_count = (uint32_t)finish.oom_kill_count;
    reader->is_finished = true;
    return 0;
}

static int read_store_use(struct reader *reader, struct cursor *in) {
    struct store_use use = build_log_get_store_use(in);
    if (in->failed)
        return -EBADMSG;
    TRACE(StoreUse) *total = reader->build->message->store_use;
    if (!total) {
        total = arena_new_array(&reader->draft->arena, 1, sizeof(*total));
        if (!total)
            return -ENOMEM;
        *total = (TRACE(StoreUse))TRACE_INIT(STORE_USE);
        reader->build->message->store_use = total;
    }
#define X(name) total->name = at_most(total->name + at_most(use.name, MAX_TOTAL), MAX_TOTAL);
    STORE_USE_MEMBERS(X)
#undef X
    return 0;
}

static int read_record(struct reader *reader, const struct log_record *record) {
    static int (*const readers[])(struct reader *, struct cursor *) = {
        [RECORD_BEGIN] = read_begin,
        [RECORD_LABEL] = read_label,
        [RECORD_START] = read_start,
        [RECORD_PATHS] = read_paths,
        [RECORD_FILES] = read_files,
        [RECORD_END] = read_end,
        [RECORD_FINISH] = read_finish,
        [RECORD_PROGRAM_START] = read_program_start,
        [RECORD_PROGRAM_END] = read_program_end,
        [RECORD_STORE_USE] = read_store_use,
    };
    struct cursor in = cursor_over(record->body);
    if (!reader->build->message && record->type != RECORD_BEGIN)
        return -EBADMSG;
    /* What else follows the finish is of processes that outlasted the build. */
    if (reader->is_finished && record->type != RECORD_STORE_USE)
        return 0;
    return record->type < ARRAY_SIZE(readers) ? readers[record->type](reader, &in) : 0;
}

static int read_records(struct reader *reader) {
    struct input *input = reader->source->input;
    for (bool is_lost = false; !input_is_done(input);) {
        struct log_record record = {0};
        int r = build_log_peek(input_peek(input, RECORD_HEAD_BYTES), &record)
                    ?: build_log_peek(input_peek(input, record.size), &record);
        size_t size = r > 0 ? record.size : 1;
        r = r > 0 ? read_record(reader, &record) : -EBADMSG;
        if (r < 0 && r != -EBADMSG)
            return r;
        if (!reader->build->message)
            break;
        reader->damaged_count += r < 0 && !is_lost && !reader->is_finished;
        is_lost = size == 1;
        input_skip(input, size);
    }
    return reader->build->message ? 0
                                  : source_damaged(reader->source, input->offset,
                                                   "the build's first record is damaged");
}

static int arrange(struct draft *draft, struct logged_build *build) {
    if (build->processes.dropped_count > 0)
        draft_warn(draft, "programs beyond the first %d, which were left out: %" PRIu64,
                   MAX_PROGRAMS, build->processes.dropped_count);
    build_sort(build);
    int r = program_tree_make(draft, build);
    if (r < 0)
        return r;
    processes_cleanup(&build->processes);
    r = build_arrange(draft, build);
    if (r < 0)
        return r;
    return program_tracks_add(draft, build);
}

static int read_file(struct source *source) {
    struct draft *draft = source->draft;
    if (draft->sources.count > 1)
        return error_set(draft->err, -EINVAL, "a build's log must be the first file of its run");
    struct cursor head = input_take(source->input, BUILD_LOG_HEAD_BYTES);
    cursor_take(&head, BUILD_LOG_HEAD_BYTES - 1);
    int version = (int)cursor_fixed(&head, 1);
    if (version != BUILD_LOG_VERSION)
        return source_damaged(source, BUILD_LOG_HEAD_BYTES - 1,
                              "the log has the format %d, which takes a later version of Kiln",
                              version);
    AUTO(reader) struct reader reader = {source, draft, .build = &source->all->build};
    int r = read_records(&reader);
    if (r < 0)
        return r;
    if (reader.damaged_count > 0)
        draft_warn(draft,
                   "records of the build's log that are damaged, and were left out: %" PRIu64,
                   reader.damaged_count);
    if (!reader.is_finished)
        draft_warn(draft, "the build's end was not recorded");
    return reader.text.failed ? -ENOMEM : arrange(draft, reader.build);
}

static bool recognizes(struct span head) {
    return head.size >= BUILD_LOG_HEAD_BYTES &&
           memcmp(head.data, BUILD_LOG_MAGIC, BUILD_LOG_HEAD_BYTES - 1) == 0;
}

const struct format build_log_format = {"build", CONTENT_EVENTS, recognizes, read_file};
