/* Chrome's trace events: an array, alone or as the member "traceEvents". Begins, ends and complete
 * events are calls, and metadata names the threads. Times are in microseconds.
 *
 * clang's -ftime-trace has two habits of its own: it appends sums that look like calls, and from
 * version 19 on it writes each included file as an asynchronous begin, and then its end. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "services/trace/sources/json_reader.h"
#include "services/trace/sources/nesting.h"
#include "services/trace/sources/source.h"
#include "services/trace/sources/time_trace.h"

/* For ids that are words. They stay exact in a double. */
#define WORD_ID_BASE (UINT64_C(1) << 48)

enum {
    MAX_SLICES = 1 << 25,
};

struct fields {
    char phase;
    bool has_name;
    bool has_time;
    bool has_duration;
    bool has_average;
    int64_t time_ns;
    int64_t duration_ns;
    uint64_t process_id;
    uint64_t thread_id;
    uint32_t process_word;
    uint32_t thread_word;
};

struct reader {
    struct source *source;
    struct json_reader json;
    struct buffer name;
    struct buffer argument; /* args.name or args.detail */
    struct buffer source_detail;
    struct time_trace time_trace;
    int64_t origin_ns; /* clang's start, which lines its files up */
    VECTOR(struct slice) slices;
    struct id_map process_names;
    bool is_in_source;
    struct fields source_begin;
    uint64_t other_count;
};

static void reader_cleanup(struct reader *reader) {
    json_reader_cleanup(&reader->json);
    buffer_cleanup(&reader->name);
    buffer_cleanup(&reader->argument);
    buffer_cleanup(&reader->source_detail);
    time_trace_cleanup(&reader->time_trace);
    vector_cleanup(&reader->slices);
    id_map_cleanup(&reader->process_names);
}

/* A double would lose the nanoseconds of a time since 1970. */
static bool read_time(struct json_reader *json, int64_t *ret) {
    const char *text = json->token == JSON_NUMBER || json->token == JSON_STRING
                           ? (const char *)json->text.data
                           : "";
    char *end;
    long double ns = strtold(text, &end) * 1000;
    if (end == text || *end || !(fabsl(ns) < 4e18L))
        return json_reject(json, "a time should be a number of microseconds, within 126 years");
    *ret = (int64_t)(ns + (ns < 0 ? -0.5L : 0.5L));
    return true;
}

static bool read_id(struct reader *reader, uint64_t *ret, uint32_t *ret_word) {
    struct json_reader *json = &reader->json;
    if (json->token != JSON_NUMBER && json->token != JSON_STRING)
        return json_skip(json);
    const char *text = (const char *)json->text.data;
    char *end;
    *ret = strtoull(text, &end, 10);
    if (*end || !isdigit((unsigned char)*text)) {
        *ret_word = draft_string(reader->source->draft, buffer_span(&json->text));
        *ret = WORD_ID_BASE + *ret_word;
    }
    return true;
}

static bool read_text(struct json_reader *json, struct buffer *out) {
    out->size = 0;
    if (json->token == JSON_STRING || json->token == JSON_NUMBER)
        buffer_append(out, json->text.data, json->text.size);
    return json_skip(json);
}

static bool is_whole(const struct json_reader *json) {
    return json->token != JSON_END && json->token != JSON_WRONG;
}

static bool read_arguments(struct reader *reader, struct fields *fields) {
    struct json_reader *json = &reader->json;
    char key[8];
    for (bool is_first = true; json_next_member(json, is_first, key, sizeof(key));
         is_first = false) {
        fields->has_average |= strcmp(key, "avg ms") == 0;
        bool is_wanted = strcmp(key, "name") == 0 || strcmp(key, "detail") == 0;
        if (!(is_wanted ? read_text(json, &reader->argument) : json_skip(json)))
            return false;
    }
    return is_whole(json);
}

static bool read_field(struct reader *reader, const char *key, struct fields *fields) {
    struct json_reader *json = &reader->json;
    if (json->token == JSON_WORD)
        return true;
    if (strcmp(key, "name") == 0)
        return fields->has_name = read_text(json, &reader->name);
    if (strcmp(key, "ts") == 0)
        return fields->has_time = read_time(json, &fields->time_ns);
    if (strcmp(key, "dur") == 0)
        return fields->has_duration = read_time(json, &fields->duration_ns);
    if (strcmp(key, "tdur") == 0 && !fields->has_duration)
        return read_time(json, &fields->duration_ns);
    if (strcmp(key, "pid") == 0)
        return read_id(reader, &fields->process_id, &fields->process_word);
    if (strcmp(key, "tid") == 0)
        return read_id(reader, &fields->thread_id, &fields->thread_word);
    if (strcmp(key, "args") == 0 && json->token == '{')
        return read_arguments(reader, fields);
    if (strcmp(key, "ph") == 0 && json->token == JSON_STRING)
        fields->phase = (char)*json->text.data;
    return json_skip(json);
}

static int64_t find_thread(struct draft *draft, const struct fields *fields) {
    int64_t index = draft_thread(draft, fields->process_id, fields->thread_id, NS_PER_SECOND);
    struct thread *thread = index < 0 ? NULL : &draft->run.threads.items[index];
    if (thread) {
        thread->name = thread->name ?: fields->thread_word;
        thread->process_name = fields->process_word;
    }
    return index;
}

static int add_metadata(struct reader *reader, const struct fields *fields) {
    struct draft *draft = reader->source->draft;
    bool is_thread = span_equal(buffer_span(&reader->name), span_of_text("thread_name"));
    if (!is_thread && !span_equal(buffer_span(&reader->name), span_of_text("process_name")))
        return 0;
    uint32_t name = draft_string(draft, buffer_span(&reader->argument));
    if (!is_thread)
        return id_map_set(&reader->process_names, fields->process_id, name);
    int64_t thread = find_thread(draft, fields);
    if (thread >= 0)
        draft->run.threads.items[thread].name = name;
    return thread < 0 ? (int)thread : 0;
}

static int add_slice(struct reader *reader, const struct fields *fields, uint64_t offset) {
    struct draft *draft = reader->source->draft;
    if (!fields->has_time)
        return source_damaged(reader->source, offset, "an event of the phase %c has no \"ts\"",
                              fields->phase);
    if (reader->slices.count == MAX_SLICES)
        return error_set(draft->err, -EFBIG, "a JSON file has %d events at most", MAX_SLICES);
    int64_t thread = find_thread(draft, fields);
    int64_t function = reader->name.size > 0
                           ? draft_function_named(draft, ID_NONE, buffer_span(&reader->name))
                       : fields->phase == 'E' ? ID_NONE
                                              : draft_function_unknown(draft, ID_NONE);
    if (thread < 0 || function < 0)
        return (int)(thread < 0 ? thread : function);
    enum phase phase = fields->phase == 'B'   ? PHASE_BEGIN
                       : fields->phase == 'E' ? PHASE_END
                                              : PHASE_COMPLETE;
    /* Chrome gives one that has not ended a duration of -1. */
    phase = phase == PHASE_COMPLETE && fields->duration_ns < 0 ? PHASE_BEGIN : phase;
    uint64_t start_ns = (uint64_t)(fields->time_ns + (int64_t)TIME_BIAS_NS);
    struct slice slice = {start_ns,
                          phase == PHASE_COMPLETE ? start_ns + (uint64_t)fields->duration_ns : 0,
                          (uint32_t)function,
                          (uint32_t)thread,
                          (uint32_t)reader->slices.count,
                          phase};
    int r =
        phase == PHASE_COMPLETE
            ? time_trace_add(&reader->time_trace, buffer_span(&reader->name),
                             buffer_span(&reader->argument), slice.thread, start_ns, slice.end_ns)
            : 0;
    return r ?: vector_push(&reader->slices, slice);
}

static int add_source_mark(struct reader *reader, const struct fields *mark, uint64_t offset) {
    struct fields *begin = &reader->source_begin;
    bool was_in_source = MOVE_LEAVING(reader->is_in_source, mark->phase == 'b');
    reader->argument = MOVE_LEAVING(reader->source_detail, reader->argument);
    if (mark->phase == 'b' || !was_in_source || mark->time_ns < begin->time_ns) {
        reader->other_count += was_in_source + (mark->phase == 'e');
        *begin = *mark;
        return 0;
    }
    begin->phase = 'X';
    begin->duration_ns = mark->time_ns - begin->time_ns;
    return add_slice(reader, begin, offset);
}

static int read_event(struct reader *reader) {
    struct json_reader *json = &reader->json;
    uint64_t offset = json->offset;
    if (json->token != '{')
        return json_reject(json, "a trace event should be an object");
    struct fields fields = {0};
    reader->name.size = reader->argument.size = 0;
    char key[8];
    for (bool is_first = true; json_next_member(json, is_first, key, sizeof(key)); is_first = false)
        if (!read_field(reader, key, &fields))
            break;
    if (json->token == JSON_END)
        return source_cut_off(reader->source, offset);
    if (json->token == JSON_WRONG)
        return 0;
    struct span name = buffer_span(&reader->name);
    if (fields.has_average && name.size > 6 && memcmp(name.data, "Total ", 6) == 0)
        return 0;
    if ((fields.phase == 'b' || fields.phase == 'e') && span_equal(name, span_of_text("Source")))
        return add_source_mark(reader, &fields, offset);
    if (fields.phase == 'B' || fields.phase == 'E' || fields.phase == 'X')
        return add_slice(reader, &fields, offset);
    if (!fields.phase && (fields.has_name || fields.has_time))
        return source_damaged(reader->source, offset, "a trace event has no \"ph\"");
    reader->other_count += fields.phase && fields.phase != 'M';
    return fields.phase == 'M' ? add_metadata(reader, &fields) : 0;
}

static int read_events(struct reader *reader) {
    int r = 0;
    for (bool is_first = true; r == 0 && json_next_element(&reader->json, is_first);
         is_first = false)
        r = read_event(reader);
    return r;
}

static int read_document(struct reader *reader) {
    struct json_reader *json = &reader->json;
    if (json_next(json) == '[')
        return read_events(reader);
    bool has_events = false;
    int r = 0;
    char key[24];
    for (bool is_first = true; r == 0 && json_next_member(json, is_first, key, sizeof(key));
         is_first = false) {
        bool is_events = strcmp(key, "traceEvents") == 0 && json->token == '[';
        has_events |= is_events;
        if (is_events)
            r = read_events(reader);
        else if (strcmp(key, "beginningOfTime") == 0 && json->token == JSON_NUMBER)
            read_time(json, &reader->origin_ns);
        else
            json_skip(json);
    }
    if (r == 0 && !has_events && json->token != JSON_WRONG)
        return source_damaged(reader->source, json->offset,
                              "the JSON object ends without an array \"traceEvents\"");
    return r;
}

static void move_to_origin(struct reader *reader, uint64_t origin_ns) {
    VECTOR_EACH (slice, &reader->slices) {
        slice->start_ns += origin_ns;
        slice->end_ns += slice->phase == PHASE_COMPLETE ? origin_ns : 0;
    }
}

/* clang has one thread, and writes complete events only. They go on their command's lane, and
 * within its call. */
static int move_into_nest(struct reader *reader, uint64_t origin_ns) {
    const struct nest *nest = reader->source->nest;
    size_t count = 0;
    uint32_t thread = reader->slices.count ? reader->slices.items->thread : 0;
    VECTOR_EACH (slice, &reader->slices) {
        if (slice->phase != PHASE_COMPLETE || slice->thread != thread ||
            slice->start_ns < TIME_BIAS_NS)
            continue;
        reader->slices.items[count++] = (struct slice){
            nest_ticks(nest, TIME_BIAS_NS + origin_ns, slice->start_ns - TIME_BIAS_NS),
            nest_ticks(nest, TIME_BIAS_NS + origin_ns, slice->end_ns - TIME_BIAS_NS),
            slice->function,
            nest->thread,
            slice->order + 1,
            PHASE_COMPLETE};
    }
    reader->slices.count = count;
    reader->source->all->build.commands.items[nest->command].has_profile = true;
    return vector_add(&reader->slices, nest->start_ticks, nest->end_ticks, nest->function,
                      nest->thread, 0, PHASE_COMPLETE);
}

static int read_file(struct source *source) {
    struct draft *draft = source->draft;
    AUTO(reader) struct reader reader = {source, .json = {.input = source->input}};
    size_t first_thread = draft->run.threads.count;
    int r = read_document(&reader);
    if (r == 0 && reader.json.token == JSON_END)
        source_cut_off(source, reader.json.offset);
    if (r == 0 && is_whole(&reader.json) && json_next(&reader.json) != JSON_END)
        json_reject(&reader.json, "more follows the end of the JSON");
    if (r == 0 && reader.json.token == JSON_WRONG)
        return source_damaged(source, reader.json.offset, "%s", reader.json.problem);
    uint64_t origin_ns = reader.origin_ns > 0 ? (uint64_t)reader.origin_ns : 0;
    if (source->nest)
        r = r ?: move_into_nest(&reader, origin_ns);
    else
        move_to_origin(&reader, origin_ns);
    uint64_t adjusted_count = 0;
    if (r < 0 || (r = time_trace_finish(&reader.time_trace, source)) < 0 ||
        (r = nesting_add_events(draft, reader.slices.items, reader.slices.count, &adjusted_count)) <
            0)
        return r;
    for (size_t i = first_thread; i < draft->run.threads.count; i++) {
        struct thread *thread = &draft->run.threads.items[i];
        uint32_t name = id_map_find(&reader.process_names, thread->process_id);
        thread->process_name = name == ID_NONE ? thread->process_name : name;
    }
    /* clang rounds to microseconds, and a header may start within a declaration. */
    if (adjusted_count > 0 && !reader.time_trace.is_clangs)
        draft_warn_of_source(
            draft, "events that overlap others without nesting, and were made to fit: %" PRIu64,
            adjusted_count);
    if (reader.other_count > 0 && !reader.time_trace.is_clangs)
        draft_warn_of_source(
            draft,
            "events that are no calls (instant, counter, async, flow), and were left out: %" PRIu64,
            reader.other_count);
    return reader.name.failed || reader.argument.failed || reader.source_detail.failed ? -ENOMEM
                                                                                       : 0;
}

static bool recognizes(struct span head) {
    struct cursor in = cursor_over(head);
    int first = ' ';
    while (isspace(first))
        first = (int)cursor_fixed(&in, 1);
    return first == '[' || first == '{';
}

const struct format chrome_format = {"chrome", CONTENT_EVENTS, recognizes, read_file};
