/* rustc's self-profile. Each event is written when it ends, so they are read backwards, which puts
 * each before those within it. The items are added up as measureme's `summarize` does it. */
#include <inttypes.h>

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "services/trace/run/analysis.h"
#include "services/trace/sources/rustc_parts.h"
#include "services/trace/sources/self_profile_file.h"

/* In the place of an event's end. */
#define MARK_INSTANT ((UINT64_C(1) << 48) - 1)
#define MARK_INTEGER (MARK_INSTANT - 1)

enum {
    FIXED_EVENT_BYTES = 16,
    MAX_EVENT_BYTES = 32,
    EVENTS_AT_ONCE = 2048,
};

/* An event of any other kind is work. */
enum meaning {
    MEANING_NOT_YET_KNOWN,
    MEANING_WORK,
    MEANING_LOAD,
    MEANING_HASHING,
    MEANING_BLOCKED,
    MEANING_HIT,
    MEANING_HIT_COUNT,
    MEANING_ARTIFACT_SIZE,
};

struct label {
    uint32_t item;        /* plus 1, or 0 */
    enum meaning meaning; /* as a kind */
    enum rustc_part part;
    /* rustc may log hits one by one and as a sum, too. */
    uint64_t single_hits;
    bool has_hit_count;
};

struct interval {
    uint64_t start_ns;
    uint64_t end_ns;
    uint64_t within_ns; /* of the intervals directly in it */
    uint32_t item;
    uint32_t function;
    enum item_role role;
};

struct lane {
    uint32_t thread;
    uint32_t frame; /* under a build: the function around all its events */
    uint64_t start_ns;
    uint64_t end_ns;
    VECTOR(struct interval) stack;
};

struct reader {
    struct self_profile file;
    struct draft *draft;
    VECTOR(struct label) labels;
    VECTOR(struct lane) lanes;
    struct id_map lane_indexes; /* by thread id */
    struct rustc_parts parts;
};

static void reader_cleanup(struct reader *reader) {
    self_profile_cleanup(&reader->file);
    vector_cleanup(&reader->labels);
    VECTOR_EACH (lane, &reader->lanes)
        vector_cleanup(&lane->stack);
    vector_cleanup(&reader->lanes);
    id_map_cleanup(&reader->lane_indexes);
    rustc_parts_cleanup(&reader->parts);
}

static struct span text_of(const struct reader *reader, int label) {
    return span_of_text(string_table_text(&reader->file.texts, reader->file.labels.items[label]));
}

static enum meaning meaning_of(struct reader *reader, int kind) {
    static const char *const names[] = {
        [MEANING_LOAD] = "IncrementalLoadResult",   [MEANING_HASHING] = "IncrementalResultHashing",
        [MEANING_BLOCKED] = "QueryBlocked",         [MEANING_HIT] = "QueryCacheHit",
        [MEANING_HIT_COUNT] = "QueryCacheHitCount", [MEANING_ARTIFACT_SIZE] = "ArtifactSize",
    };
    enum meaning *known = &reader->labels.items[kind].meaning;
    for (size_t i = MEANING_LOAD; !*known && i < ARRAY_SIZE(names); i++)
        if (span_equal(text_of(reader, kind), span_of_text(names[i])))
            *known = (enum meaning)i;
    return *known = *known ?: MEANING_WORK;
}

static int64_t item_of(struct reader *reader, int label) {
    uint32_t *known = &reader->labels.items[label].item;
    int64_t item = *known ? *known - 1 : sums_item(reader->draft, text_of(reader, label));
    *known = item < 0 ? 0 : (uint32_t)item + 1;
    return item;
}

/* --- Intervals. */

static int emit(struct reader *reader, const struct lane *lane, uint64_t ns, uint32_t code) {
    const struct nest *nest = reader->file.source->nest;
    uint64_t origin = TIME_BIAS_NS + reader->file.start_unix_ns;
    return spool_add_earlier(&reader->draft->spool, lane->thread,
                             nest ? nest_ticks(nest, origin, ns) : origin + ns, code,
                             reader->draft->err);
}

/* The last event is the main thread's. That goes on its command's lane, and within its call. */
static int emit_frame(struct reader *reader, const struct lane *lane, enum event_kind kind) {
    const struct nest *nest = reader->file.source->nest;
    if (!nest)
        return 0;
    uint32_t code = event_code(lane->frame, kind);
    if (lane->thread != nest->thread)
        return emit(reader, lane, kind == EVENT_ENTER ? lane->start_ns : lane->end_ns, code);
    reader->file.source->all->build.commands.items[nest->command].has_profile = true;
    return spool_add_earlier(&reader->draft->spool, lane->thread,
                             kind == EVENT_ENTER ? nest->start_ticks : nest->end_ticks, code,
                             reader->draft->err);
}

static int pop(struct reader *reader, struct lane *lane) {
    const struct interval *top = &lane->stack.items[--lane->stack.count];
    struct item *item = &reader->draft->run.items.items[top->item];
    uint64_t ns = top->end_ns - top->start_ns;
    uint64_t self_ns = top->within_ns < ns ? ns - top->within_ns : 0;
    item->self_ns += self_ns;
    item->time_ns += top->role == ROLE_HASHING ? 0 : ns;
    item->count += top->role == ROLE_WORKING;
    item->load_ns += top->role == ROLE_LOADING ? self_ns : 0;
    reader->parts.compile.load_ns += top->role == ROLE_LOADING ? self_ns : 0;
    item->hashing_ns += top->role == ROLE_HASHING ? self_ns : 0;
    item->blocked_ns += top->role == ROLE_BLOCKED ? ns : 0;
    return emit(reader, lane, top->start_ns, event_code(top->function, EVENT_ENTER));
}

static int push(struct reader *reader, struct lane *lane, struct interval interval) {
    int r = 0;
    while (r == 0 && lane->stack.count > 0 &&
           (vector_last(&lane->stack)->start_ns > interval.start_ns ||
            vector_last(&lane->stack)->end_ns < interval.end_ns))
        r = pop(reader, lane);
    if (lane->stack.count == MAX_OPEN_CALLS)
        return error_set(reader->draft->err, -EFBIG, "a thread has more than %d events open",
                         MAX_OPEN_CALLS);
    if (lane->stack.count > 0)
        vector_last(&lane->stack)->within_ns += interval.end_ns - interval.start_ns;
    lane->start_ns = interval.start_ns < lane->start_ns ? interval.start_ns : lane->start_ns;
    lane->end_ns = interval.end_ns > lane->end_ns ? interval.end_ns : lane->end_ns;
    return r ?: vector_push(&lane->stack, interval)
                    ?: emit(reader, lane, interval.end_ns, event_code(interval.function, EVENT_EXIT));
}

static int64_t find_frame(struct reader *reader) {
    const struct nest *nest = reader->file.source->nest;
    if (!nest || reader->lanes.count == 0)
        return nest ? nest->function : 0;
    AUTO(buffer) struct buffer name = {0};
    buffer_printf(&name, "%s, other threads", run_symbol(&reader->draft->run, nest->function));
    return name.failed ? -ENOMEM
                       : draft_function_worded(reader->draft,
                                               draft_string(reader->draft, buffer_span(&name)));
}

static int64_t find_lane(struct reader *reader, uint32_t id, uint64_t end_ns) {
    uint32_t index = id_map_find(&reader->lane_indexes, id);
    if (index != ID_NONE)
        return index;
    struct draft *draft = reader->draft;
    const struct nest *nest = reader->lanes.count == 0 ? reader->file.source->nest : NULL;
    int64_t frame = find_frame(reader);
    int64_t thread = frame < 0 ? frame
                     : nest    ? nest->thread
                               : draft_thread(draft, reader->file.process_id, id, NS_PER_SECOND);
    if (thread < 0)
        return thread;
    if (reader->file.source->nest)
        draft->run.functions.items[frame].item = ID_NONE;
    if (!nest)
        draft->run.threads.items[thread].process_name =
            draft_string(draft, span_of_text(reader->file.crate));
    index = (uint32_t)reader->lanes.count;
    return vector_add(&reader->lanes, (uint32_t)thread, (uint32_t)frame, UINT64_MAX, .end_ns = end_ns)
               ?: emit_frame(reader, vector_last(&reader->lanes), EVENT_EXIT)
               ?: id_map_set(&reader->lane_indexes, id, index) ?: (int64_t)index;
}

static int add_interval(struct reader *reader, enum meaning meaning, int label, uint32_t thread_id,
                        struct interval interval) {
    interval.role = meaning == MEANING_LOAD      ? ROLE_LOADING
                    : meaning == MEANING_HASHING ? ROLE_HASHING
                    : meaning == MEANING_BLOCKED ? ROLE_BLOCKED
                                                 : ROLE_WORKING;
    int64_t item = item_of(reader, label);
    int64_t function =
        item < 0 ? item : sums_function(reader->draft, (uint32_t)item, interval.role);
    int64_t lane = function < 0 ? function : find_lane(reader, thread_id, interval.end_ns);
    interval.item = (uint32_t)item;
    interval.function = (uint32_t)function;
    enum rustc_part *part = &reader->labels.items[label].part;
    *part = *part ?: rustc_part_of(text_of(reader, label).data);
    int r = lane < 0 ? (int)lane : push(reader, &reader->lanes.items[lane], interval);
    return r < 0 || interval.role != ROLE_WORKING
               ? r
               : rustc_parts_add(&reader->parts, *part,
                                 (struct stretch){interval.start_ns, interval.end_ns});
}

/* --- Events. */

static int add_value(struct reader *reader, enum meaning meaning, int label, uint64_t mark,
                     uint64_t value) {
    struct draft *draft = reader->draft;
    int64_t r = 0;
    if (mark == MARK_INTEGER && meaning == MEANING_ARTIFACT_SIZE)
        r = sums_add_cost(draft, (struct cost){COST_ARTIFACT_SIZE,
                                               draft_string(draft, text_of(reader, label)),
                                               .amount = value, .count = 1});
    if (meaning == (mark == MARK_INTEGER ? MEANING_HIT_COUNT : MEANING_HIT) &&
        (r = item_of(reader, label)) >= 0) {
        reader->labels.items[label].has_hit_count |= mark == MARK_INTEGER;
        reader->labels.items[label].single_hits += mark == MARK_INSTANT;
        draft->run.items.items[r].cache_hits += mark == MARK_INTEGER ? value : 0;
    }
    return r < 0 ? (int)r : 0;
}

static int add_event(struct reader *reader, struct cursor in, uint64_t at) {
    struct self_profile *file = &reader->file;
    int kind = self_profile_label(file, cursor_fixed(&in, file->id_bytes));
    int label = kind < 0 ? kind : self_profile_label(file, cursor_fixed(&in, file->id_bytes));
    if (label < 0 || vector_extend(&reader->labels, file->labels.count) < 0)
        return label < 0 ? label : -ENOMEM;
    uint32_t thread_id = (uint32_t)cursor_fixed(&in, 4);
    uint64_t start = cursor_fixed(&in, 4), end = cursor_fixed(&in, 4);
    end |= cursor_fixed(&in, 2) << 32;
    start |= cursor_fixed(&in, 2) << 32;
    enum meaning meaning = meaning_of(reader, kind);
    if (end >= MARK_INTEGER)
        return add_value(reader, meaning, label, end, start);
    if (end < start)
        return source_damaged(file->source, self_profile_offset(file, STREAM_EVENTS, at),
                              "an event ends before it starts");
    return add_interval(reader, meaning, label, thread_id,
                        (struct interval){.start_ns = start, .end_ns = end});
}

static int read_events(struct reader *reader) {
    struct self_profile *file = &reader->file;
    size_t size = 2 * file->id_bytes + FIXED_EVENT_BYTES;
    uint64_t end = file->streams[STREAM_EVENTS].size;
    uint64_t total = end < STREAM_HEADER_BYTES ? 0 : (end - STREAM_HEADER_BYTES) / size;
    if (STREAM_HEADER_BYTES + total * size != end)
        source_cut_off(file->source, file->source->input->offset);
    uint8_t bytes[EVENTS_AT_ONCE * MAX_EVENT_BYTES];
    int r = 0;
    for (uint64_t left = total; left > 0 && r == 0;) {
        size_t count = left < EVENTS_AT_ONCE ? left : EVENTS_AT_ONCE;
        uint64_t start = STREAM_HEADER_BYTES + (left -= count) * size;
        r = self_profile_copy(file, STREAM_EVENTS, start, bytes, count * size)
                ?: draft_report(reader->draft, "reading events", total - left, total);
        while (r == 0 && count-- > 0)
            r = add_event(reader, cursor_over((struct span){bytes + count * size, size}),
                          start + count * size);
    }
    return r;
}

static int finish(struct reader *reader) {
    struct cost total = {.kind = COST_THREAD_TIME};
    struct stretch whole = {.start_ns = UINT64_MAX};
    int r = 0;
    VECTOR_EACH (lane, &reader->lanes) {
        while (r == 0 && lane->stack.count > 0)
            r = pop(reader, lane);
        r = r ?: emit_frame(reader, lane, EVENT_ENTER);
        total.amount += lane->end_ns - lane->start_ns;
        whole.start_ns = lane->start_ns < whole.start_ns ? lane->start_ns : whole.start_ns;
        whole.end_ns = lane->end_ns > whole.end_ns ? lane->end_ns : whole.end_ns;
    }
    struct compile *compile = &reader->parts.compile;
    compile->name = draft_string(
        reader->draft,
        span_of_text(*reader->file.crate ? reader->file.crate : draft_source(reader->draft)->name));
    compile->thread_ns = total.amount;
    if (r == 0 && reader->lanes.count > 0)
        r = rustc_parts_finish(&reader->parts, whole.end_ns - whole.start_ns)
                ?: source_add_compile(reader->file.source, *compile);
    VECTOR_EACH (label, &reader->labels)
        if (label->item && !label->has_hit_count)
            reader->draft->run.items.items[label->item - 1].cache_hits += label->single_hits;
    if (reader->file.source->is_cut)
        draft_warn_of_source(reader->draft, "rustc writes most labels at its end, so those that "
                                            "were lost show as <unknown>");
    return r ?: sums_add_cost(reader->draft, total) < 0 ? -ENOMEM : 0;
}

static int read_file(struct source *source) {
    AUTO(reader) struct reader reader = {.draft = source->draft};
    int r = self_profile_open(source, &reader.file) ?: read_events(&reader);
    /* A build keeps what a damaged profile has given. */
    return r == 0 || (r == -EINVAL && source->nest) ? finish(&reader) ?: r : r;
}

static bool recognizes(struct span head) {
    return head.size >= 4 && memcmp(head.data, "MMPD", 4) == 0;
}

const struct format self_profile_format = {"self-profile", CONTENT_EVENTS, recognizes, read_file};
