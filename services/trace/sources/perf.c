/* perf.data: replays its records in time order, and turns each sample into a stack of functions. */
#include <inttypes.h>
#include <limits.h>

#include "libs/base/clock.h"
#include "libs/base/text.h"
#include "services/trace/sources/modules.h"
#include "services/trace/sources/perf_file.h"
#include "services/trace/sources/perf_sample.h"

#define KERNEL_PROCESS UINT32_MAX
/* A cookie follows it, and no address. */
#define CONTEXT_DEFERRED ((uint64_t)-640)

enum {
    MAX_FRAMES = 1024,
    MAX_REGIONS = 1 << 24,
    MAX_REGIONS_OF_PROCESS = 1 << 17,
    REPORT_INTERVAL = 4096,
};

struct replay {
    struct perf_file file;
    struct draft *draft;
    struct modules modules;
    VECTOR(address_space) spaces;
    struct id_map space_indexes; /* by process */
    uint64_t region_count;
    struct id_map names;            /* by thread */
    VECTOR(uint32_t) draft_events;  /* the index plus 1, or 0 */
    VECTOR(uint64_t) member_counts; /* so far */
    struct id_map member_indexes;   /* by id */
    /* Since version 6.1, perf tells of a loss in both ways. */
    uint64_t lost_records;
    uint64_t lost_samples;
    uint64_t orphan_count;
    uint64_t throttle_count;
    uint64_t sample_count;
    uint64_t partial_stack_count;
    bool awaits_exec;
    size_t frame_count;
    uint32_t frames[MAX_FRAMES];
};

static void replay_cleanup(struct replay *replay) {
    modules_cleanup(&replay->modules);
    perf_file_cleanup(&replay->file);
    VECTOR_EACH (space, &replay->spaces)
        vector_cleanup(space);
    vector_cleanup(&replay->spaces);
    id_map_cleanup(&replay->space_indexes);
    id_map_cleanup(&replay->names);
    vector_cleanup(&replay->draft_events);
    vector_cleanup(&replay->member_counts);
    id_map_cleanup(&replay->member_indexes);
}

/* --- Processes. */

static const address_space *find_space(const struct replay *replay, uint32_t process) {
    static const address_space empty;
    uint32_t index = id_map_find(&replay->space_indexes, process);
    return index == ID_NONE ? &empty : &replay->spaces.items[index];
}

/* Makes it if need be, and counts `more` regions against the limit. */
static int change_space(struct replay *replay, uint32_t process, size_t more, address_space **ret) {
    uint32_t *index = id_map_at(&replay->space_indexes, process);
    if (index && *index == ID_NONE && vector_extend(&replay->spaces, replay->spaces.count + 1) == 0)
        *index = (uint32_t)replay->spaces.count - 1;
    if (!index || *index == ID_NONE)
        return -ENOMEM;
    *ret = &replay->spaces.items[*index];
    if ((replay->region_count += more) > MAX_REGIONS || (*ret)->count > MAX_REGIONS_OF_PROCESS)
        return error_set(replay->draft->err, -EFBIG, "more than %d mappings, or %d in one process",
                         MAX_REGIONS, MAX_REGIONS_OF_PROCESS);
    return 0;
}

static int add_mapping(struct replay *replay, struct perf_event_header header, struct cursor *in) {
    uint32_t process = (uint32_t)cursor_fixed(in, 8);
    struct region region = {.start = cursor_fixed(in, 8)};
    uint64_t size = cursor_fixed(in, 8);
    region.end = size < UINT64_MAX - region.start ? region.start + size : UINT64_MAX;
    region.file_offset = cursor_fixed(in, 8);
    struct cursor identity =
        cursor_over(cursor_take(in, header.type == PERF_RECORD_MMAP2 ? 32 : 0));
    struct build_id id = {""};
    struct binary_request wanted = {cursor_text(in), .build_id = id.text};
    if (header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID)
        id = build_id_of_bytes(cursor_take(&identity, (uint8_t)cursor_fixed(&identity, 4)));
    else if (cursor_take(&identity, 8).size)
        wanted.inode = cursor_fixed(&identity, 8);
    if (in->failed || region.start >= region.end || (header.misc & PERF_RECORD_MISC_MMAP_DATA))
        return 0;
    /* The kernel's "offset" is the address of the symbol that its name ends with. */
    if (text_after(wanted.path, KERNEL_NAME)) {
        wanted.path = KERNEL_NAME;
        region.file_offset = region.start - region.file_offset;
    }
    uint32_t known = id_map_find(&replay->file.build_id_indexes,
                                 string_table_add(&replay->file.paths, span_of_text(wanted.path)));
    id = *id.text || known == ID_NONE ? id : replay->file.build_ids.items[known];
    int64_t module = modules_add(&replay->modules, &wanted);
    region.module = (uint32_t)module;
    address_space *space;
    return module < 0 ? (int)module : change_space(replay, process, 1, &space) ?: address_space_map(space, region);
}

static int add_name(struct replay *replay, struct perf_event_header header, struct cursor *in) {
    uint32_t process = (uint32_t)cursor_fixed(in, 4);
    uint32_t thread = (uint32_t)cursor_fixed(in, 4);
    int r = id_map_set(&replay->names, thread,
                       draft_string(replay->draft, span_of_text(cursor_text(in))));
    replay->awaits_exec &= !(header.misc & PERF_RECORD_MISC_COMM_EXEC);
    address_space *space;
    if (r == 0 && (header.misc & PERF_RECORD_MISC_COMM_EXEC) &&
        (r = change_space(replay, process, 0, &space)) == 0) {
        replay->region_count -= space->count;
        vector_cleanup(space);
    }
    return r;
}

static int add_fork(struct replay *replay, struct perf_event_header header, struct cursor *in) {
    uint32_t process = (uint32_t)cursor_fixed(in, 4);
    uint32_t parent = (uint32_t)cursor_fixed(in, 4);
    uint32_t thread = (uint32_t)cursor_fixed(in, 4);
    int r = id_map_set(&replay->names, thread, id_map_find(&replay->names, cursor_fixed(in, 4)));
    /* perf marks those that it makes up for processes that were running already. */
    if (r < 0 || process == parent || (header.misc & PERF_RECORD_MISC_FORK_EXEC))
        return r;
    address_space *space;
    return change_space(replay, process, find_space(replay, parent)->count, &space)
               ?: address_space_copy(space, find_space(replay, parent));
}

/* --- Stacks. */

static int add_frame(struct replay *replay, const struct region *region, uint64_t address) {
    int64_t function = modules_function(&replay->modules, region, address);
    if (function >= 0 && replay->frame_count < MAX_FRAMES)
        replay->frames[replay->frame_count++] = (uint32_t)function;
    return function < 0 ? (int)function : 0;
}

/* Where frame pointers are missing, the chain has addresses at which nothing is mapped. */
static int add_chain(struct replay *replay, const struct perf_sample *sample,
                     const address_space *space) {
    bool has_called = false;
    int r = 0;
    for (struct cursor in = cursor_over(sample->chain); in.rest.size > 0 && r == 0;) {
        uint64_t address = cursor_fixed(&in, 8);
        if (address == CONTEXT_DEFERRED || (address == PERF_CONTEXT_USER && sample->has_stack))
            break;
        if (address >= PERF_CONTEXT_MAX) {
            space = find_space(replay,
                               address == PERF_CONTEXT_USER ? sample->process_id : KERNEL_PROCESS);
            has_called = false;
            continue;
        }
        address -= MOVE_LEAVING(has_called, true);
        const struct region *region = address_space_find(space, address);
        if (region || replay->frame_count == 0)
            r = add_frame(replay, region, address);
    }
    return r;
}

static int add_unwound(struct replay *replay, const struct perf_sample *sample) {
    const address_space *space = find_space(replay, sample->process_id);
    struct unwind_state state = sample->user;
    int r = UNWIND_MOVED;
    while (r == UNWIND_MOVED) {
        uint64_t address = state.registers[REGISTER_IP] - state.has_called;
        const struct region *region = address_space_find(space, address);
        r = !region || replay->frame_count == MAX_FRAMES
                ? UNWIND_LOST
                : add_frame(replay, region, address) ?: modules_unwind(&replay->modules, region, address, &state);
    }
    replay->partial_stack_count += r == UNWIND_LOST;
    return r < 0 ? r : 0;
}

static int find_stack(struct replay *replay, struct perf_event_header header,
                      struct perf_sample *sample) {
    bool is_user = (header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER;
    const address_space *space = find_space(replay, is_user ? sample->process_id : KERNEL_PROCESS);
    replay->frame_count = 0;
    replay->sample_count++;
    replay->partial_stack_count += sample->has_stack && !replay->file.is_x86_64;
    sample->has_stack &= replay->file.is_x86_64;
    int r = add_chain(replay, sample, space);
    if (r == 0 && replay->frame_count == 0 && !(is_user && sample->has_stack))
        r = add_frame(replay, address_space_find(space, sample->ip), sample->ip);
    if (r == 0 && sample->has_stack)
        r = add_unwound(replay, sample);
    return r == 0 && replay->frame_count == 0 ? add_frame(replay, NULL, 0) : r;
}

/* --- Samples. */

static int count_for(struct replay *replay, size_t index, struct sample sample) {
    const struct perf_event *event = &replay->file.events.items[index];
    uint32_t *known = &replay->draft_events.items[index];
    int64_t found = *known
                        ? *known - 1
                        : samples_event(replay->draft, span_of_text(event->name),
                                        event->attributes.freq ? event->attributes.sample_freq : 0);
    if (found < 0)
        return (int)found;
    *known = (sample.event = (uint32_t)found) + 1;
    return samples_add(replay->draft, sample, replay->frames, replay->frame_count);
}

static int count_for_members(struct replay *replay, const struct perf_sample *group,
                             struct sample sample) {
    int r = 0;
    for (struct cursor in = cursor_over(group->members); in.rest.size > 0 && r == 0;) {
        struct cursor member = cursor_over(cursor_take(&in, group->member_bytes));
        uint64_t count = cursor_fixed(&member, 8);
        uint64_t id = cursor_fixed(&member, 8);
        uint32_t event = id_map_find(&replay->file.event_indexes, id);
        uint32_t *index = id_map_at(&replay->member_indexes, id);
        if (!index || vector_extend(&replay->member_counts, replay->member_indexes.count) < 0)
            return -ENOMEM;
        *index = *index == ID_NONE ? (uint32_t)replay->member_indexes.count - 1 : *index;
        sample.weight = count - MOVE_LEAVING(replay->member_counts.items[*index], count);
        r = event != ID_NONE && sample.weight > 0 ? count_for(replay, event, sample) : 0;
    }
    return r;
}

static uint32_t name_of(const struct replay *replay, uint32_t thread) {
    uint32_t name = id_map_find(&replay->names, thread);
    return name == ID_NONE ? 0 : name;
}

static int add_sample(struct replay *replay, struct perf_event_header header, struct cursor *in) {
    const struct perf_event *event = perf_file_event_of(&replay->file, header.type, in->rest);
    struct perf_sample parsed;
    replay->orphan_count += !event;
    if (!event || (in->failed = !perf_sample_parse(&event->attributes, *in, &parsed)))
        return 0;
    int64_t index = draft_thread(replay->draft, parsed.process_id, parsed.thread_id, NS_PER_SECOND);
    int r = index < 0 ? (int)index : find_stack(replay, header, &parsed);
    if (r < 0)
        return r;
    struct thread *thread = &replay->draft->run.threads.items[index];
    thread->name = name_of(replay, parsed.thread_id);
    thread->process_name = name_of(replay, parsed.process_id);
    struct sample sample = {parsed.time_ns, parsed.period, .thread = (uint32_t)index};
    return parsed.members.size > 0
               ? count_for_members(replay, &parsed, sample)
               : count_for(replay, (size_t)(event - replay->file.events.items), sample);
}

static int apply(struct replay *replay, struct perf_event_header header, struct cursor *in) {
    switch (header.type) {
    case PERF_RECORD_SAMPLE:
        return replay->awaits_exec ? 0 : add_sample(replay, header, in);
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        return add_mapping(replay, header, in);
    case PERF_RECORD_COMM:
        return add_name(replay, header, in);
    case PERF_RECORD_FORK:
        return add_fork(replay, header, in);
    case PERF_RECORD_LOST:
        cursor_take(in, 8);
        replay->lost_records += cursor_fixed(in, 8);
        return 0;
    case PERF_RECORD_LOST_SAMPLES:
        replay->lost_samples += cursor_fixed(in, 8);
        return 0;
    default:
        replay->throttle_count += header.type == PERF_RECORD_THROTTLE;
        return 0;
    }
}

static void warn(const struct replay *replay) {
    uint64_t lost =
        replay->lost_records > replay->lost_samples ? replay->lost_records : replay->lost_samples;
    replay->draft->summary.lost_count += lost;
    const struct {
        uint64_t count;
        const char *text;
    } findings[] = {
        {lost, "samples that perf lost"},
        {replay->throttle_count, "times that the kernel paused the sampling, which was too fast"},
        {replay->orphan_count,
         "samples of an event that the file does not describe, which were left out"},
        /* Nearly every recording has a few, from a process's start and end. */
        {replay->partial_stack_count * 20 > replay->sample_count ? replay->partial_stack_count : 0,
         "stacks that could not be unwound to their end (see the size in --call-graph dwarf,SIZE)"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(findings); i++)
        if (findings[i].count > 0)
            draft_warn_of_source(replay->draft, "%s: %" PRIu64, findings[i].text,
                                 findings[i].count);
    modules_warn(&replay->modules);
}

static int read_file(struct source *source) {
    if (memcmp(input_peek(source->input, 8).data, "PERFILE2", 8) != 0)
        return source_damaged(
            source, 0,
            "perf.data from a big-endian machine, or from before Linux 3.4, is not supported");
    AUTO(replay)
    struct replay replay = {.draft = source->draft,
                            .modules = {.source = source},
                            .awaits_exec = source->hints.starts_at_exec};
    int r = perf_file_read(source, &replay.file)
                ?: vector_extend(&replay.draft_events, replay.file.events.count);
    for (size_t i = 0; i < replay.file.records.count && r == 0; i++) {
        struct perf_record record = replay.file.records.items[i];
        struct perf_event_header header;
        struct cursor in = perf_file_record(&replay.file, record, &header);
        if ((r = apply(&replay, header, &in)) == 0 && in.failed)
            r = perf_file_damaged(&replay.file, record.place,
                                  "a record is too short for its fields");
        if (r == 0 && i % REPORT_INTERVAL == 0)
            r = draft_report(source->draft, "symbolizing", i, replay.file.records.count);
    }
    if ((r = perf_file_check(&replay.file, r)) == 0)
        warn(&replay);
    return r;
}

static bool recognizes(struct span head) {
    return head.size >= 8 &&
           (memcmp(head.data, "PERFILE2", 8) == 0 || memcmp(head.data, "2ELIFREP", 8) == 0 ||
            memcmp(head.data, "PERFFILE", 8) == 0);
}

const struct format perf_format = {"perf", CONTENT_SAMPLES, recognizes, read_file};
