/* A ledger's records and timeline, as named stacks. */
#include <inttypes.h>

#include "services/heap/profile/process.h"

enum {
    MIN_SUSPECT_BYTES = 16 << 20,
    SUSPECT_RATIO = 8,
};

struct reader {
    struct symbolizer *symbolizer;
    struct arena *arena;
    HEAP(Process) * process;
    struct stacks *stacks;
    struct ledger_header header;
    VECTOR(struct read_module {
        struct module_file file;
        struct memo_item *symbols;
        bool is_tried;
    })
    modules;
    struct id_map nodes;     /* by record, as `stacks` names them */
    struct id_map locations; /* by module and address */
    struct arena names;
    struct figures totals[ACCOUNT_COUNT];
};

static void reader_cleanup(struct reader *reader) {
    VECTOR_EACH (module, &reader->modules)
        memo_item_free(module->symbols);
    vector_cleanup(&reader->modules);
    id_map_cleanup(&reader->nodes);
    id_map_cleanup(&reader->locations);
    arena_cleanup(&reader->names);
}

/* --- Names. */

/* Returns NULL if it has none. */
static const struct cached_index *open_symbols(struct reader *reader, struct read_module *module) {
    if (reader->symbolizer && !MOVE_LEAVING(module->is_tried, true)) {
        struct error err = {0};
        int r = symbolizer_open(reader->symbolizer, &module->file, &module->symbols, &err);
        if (r < 0 && reader->process && *module->file.path == '/')
            process_warn(reader->process, reader->arena, "%s has no names: %s", module->file.path,
                         r == -ENOENT ? "it is gone, or is another build now"
                                      : error_text(&err, r));
    }
    return module->symbols ? memo_item_value(module->symbols) : NULL;
}

static int add_location(struct reader *reader, struct read_module *module, uint64_t address) {
    struct stacks *stacks = reader->stacks;
    const struct cached_index *symbols = module ? open_symbols(reader, module) : NULL;
    const char *home = module ? path_basename(module->file.path) : "";
    struct frame frames[MAX_INLINE_FRAMES];
    frames[0] = (struct frame){.function = "", .file = ""};
    size_t count = symbols ? symbol_index_frames(&symbols->index, address, frames) : 1;
    int r = vector_add(&stacks->locations, stacks->frames.count, count);
    for (size_t i = 0; i < count && r == 0; i++) {
        char place[NAME_MAX + 32] = "[unknown]";
        const char *name = place;
        if (symbols && *frames[i].function)
            name = name_cache_demangle(symbols->names, frames[i].function, &reader->names);
        else if (module)
            snprintf(place, sizeof(place), "%.*s+0x%" PRIx64, NAME_MAX, home, address);
        r = name ? vector_add(&stacks->frames, stacks_add_text(stacks, name),
                              stacks_add_text(stacks, home),
                              stacks_add_text(stacks, frames[i].file), frames[i].line)
                 : -ENOMEM;
    }
    return r;
}

/* --- Records. Each function returns -EBADMSG for damage. */

static int read_module(struct reader *reader, struct cursor *in) {
    struct ledger_module record;
    cursor_copy(in, &record, sizeof(record));
    struct span path = cursor_take(in, record_padded(record.key.number));
    if (in->failed || record.key.number == 0 || ((const char *)path.data)[record.key.number - 1] ||
        record.build_id_size > sizeof(record.build_id) ||
        reader->modules.count == MAX_LEDGER_MODULES)
        return -EBADMSG;
    return vector_add(
        &reader->modules,
        .file = {path.data, build_id_of_bytes((struct span){record.build_id, record.build_id_size}),
                 record.file_bytes, record.modified_ns, reader->header.process_id});
}

static uint32_t find_node(const struct reader *reader, uint32_t record) {
    return record ? id_map_find(&reader->nodes, record) : 0;
}

static int read_node(struct reader *reader, struct cursor *in, uint32_t record) {
    struct stacks *stacks = reader->stacks;
    struct record_key key;
    cursor_copy(in, &key, sizeof(key));
    uint32_t caller = find_node(reader, key.node);
    if (in->failed || caller == ID_NONE || key.number > reader->modules.count || key.address >> 48)
        return -EBADMSG;
    uint32_t *location = id_map_at(&reader->locations, (uint64_t)key.number << 48 | key.address);
    if (!location)
        return -ENOMEM;
    int r = 0;
    if (*location == ID_NONE) {
        *location = (uint32_t)stacks->locations.count;
        r = add_location(reader, key.number ? &reader->modules.items[key.number - 1] : NULL,
                         key.address);
    }
    return r ?: vector_add(&stacks->nodes, caller, *location)
                    ?: id_map_set(&reader->nodes, record, (uint32_t)stacks->nodes.count);
}

/* A C++ library's operator calls malloc, and an allocator's is called in its place. Without that
 * frame, a program has the same stacks under both. */
static uint64_t skip_operators(const struct stacks *stacks, uint64_t node) {
    for (int i = 0; node && i < 3; i++, node = stacks->nodes.items[node - 1].caller) {
        const struct location *location =
            &stacks->locations.items[stacks->nodes.items[node - 1].location];
        uint64_t function =
            stacks->frames.items[location->first_frame + location->frame_count - 1].function;
        if (!text_after(stacks_text(stacks, function), "operator new"))
            break;
    }
    return node;
}

static int read_stack(struct reader *reader, struct cursor *in) {
    struct ledger_stack record;
    cursor_copy(in, &record, sizeof(record));
    uint32_t node = find_node(reader, record.key.node);
    uint16_t account = record.key.number;
    if (in->failed || node == ID_NONE || account >= ACCOUNT_COUNT)
        return -EBADMSG;
    struct figures figures =
        figures_of_tally(&record.tally, reader->header.accounts[account].total.peak_epoch);
    memcpy(figures.lifetimes, record.lifetimes, sizeof(figures.lifetimes));
    figures_add(&reader->totals[account], &figures);
    if (figures.amounts[MEASURE_ALLOCATED].count == 0)
        return 0;
    return vector_add(&reader->stacks->stacks, skip_operators(reader->stacks, node), account,
                      figures);
}

/* Without `stacks`, it reads only the modules. */
static int read_records(struct reader *reader, struct span ledger) {
    uint64_t used = reader->header.used_bytes;
    struct cursor in = cursor_at(
        (struct span){ledger.data, used < ledger.size ? used : ledger.size}, LEDGER_RECORDS_OFFSET);
    int r = 0;
    while (r == 0 && !in.failed && in.rest.size > 0) {
        size_t offset = (size_t)((const char *)in.rest.data - (const char *)ledger.data);
        struct cursor ahead = in;
        uint64_t type = cursor_fixed(&ahead, sizeof(uint16_t));
        if (type == LEDGER_MODULE)
            r = read_module(reader, &in);
        else if (type != LEDGER_NODE && type != LEDGER_STACK)
            r = -EBADMSG;
        else if (!reader->stacks)
            cursor_take(&in, type == LEDGER_NODE ? sizeof(struct record_key)
                                                 : sizeof(struct ledger_stack));
        else
            r = type == LEDGER_NODE ? read_node(reader, &in, (uint32_t)(offset / RECORD_UNIT_BYTES))
                                    : read_stack(reader, &in);
    }
    return r ?: used > ledger.size || (in.failed && used != sizeof(reader->header)) ? -EBADMSG : 0;
}

/* A slot that saw no change has what the one before it left. */
static int read_timeline(struct reader *reader, struct span ledger) {
    struct ledger_timeline timeline;
    struct cursor in = cursor_at(ledger, sizeof(reader->header));
    cursor_copy(&in, &timeline, sizeof(timeline));
    if (timeline.slot_ns == 0 || timeline.slot_ns > INT64_MAX / TIMELINE_SLOTS)
        return 0;
    size_t count = 0;
    for (size_t i = 0; i < TIMELINE_SLOTS; i++)
        count = timeline.slots[i][0].last || timeline.slots[i][1].last ? i + 1 : count;
    uint64_t left[2] = {0};
    int r = 0;
    for (size_t i = 0; i < count && r == 0; i++) {
        struct point point = {.time_ns = i * timeline.slot_ns};
        for (size_t account = 0; account < 2; account++) {
            struct timeline_slot slot = timeline.slots[i][account];
            point.bytes[account] = slot.most > left[account] ? slot.most - 1 : left[account];
            left[account] = slot.last ? slot.last - 1 : left[account];
        }
        r = vector_push(&reader->stacks->timeline, point);
    }
    return r ?: vector_add(&reader->stacks->timeline, count * timeline.slot_ns, {left[0], left[1]});
}

/* A preloaded library sees only an allocator that the program exports. The program is the first
 * module. */
static int look_for_allocator(struct reader *reader) {
    HEAP(Process) *process = reader->process;
    if (process->coverage != HEAP_ENUM(COVERAGE, FULL))
        return 0;
    const struct cached_index *symbols =
        reader->modules.count && !(reader->header.flags & LEDGER_IS_PROBED)
            ? open_symbols(reader, &reader->modules.items[0])
            : NULL;
    const char *allocator = symbols ? symbolizer_allocator_of(symbols) : NULL;
    if (allocator) {
        process->coverage = HEAP_ENUM(COVERAGE, OWN_ALLOCATOR);
        return process_warn(
            process, reader->arena,
            "it has its own allocator inside (%s), whose heap is not seen; try --via ebpf",
            allocator);
    }
    if (process->mapped_peak_bytes < MIN_SUSPECT_BYTES ||
        process->mapped_peak_bytes / SUSPECT_RATIO < process->peak_bytes)
        return 0;
    return process_warn(
        process, reader->arena,
        "nearly all of its memory is mapped, and not from malloc: it may have its own allocator");
}

int process_read_stacks(struct span ledger, struct symbolizer *symbolizer, struct arena *arena,
                        HEAP(Process) * process, struct stacks *ret) {
    AUTO(stacks) struct stacks stacks = {0};
    AUTO(reader) struct reader reader = {symbolizer, arena, process, .stacks = &stacks};
    if (!ledger_read_header(ledger, &reader.header))
        return *ret = (struct stacks){0}, 0;
    int r = read_records(&reader, ledger);
    if (r == -EBADMSG) {
        process->coverage = HEAP_ENUM(COVERAGE, LOST);
        r = process_warn(process, arena,
                         "a part of its ledger is damaged, so some of its stacks are missing");
    }
    process_set_totals(process, reader.totals);
    process->stack_count = stacks.stacks.count;
    r = r ?: read_timeline(&reader, ledger);
    r = r ?: look_for_allocator(&reader);
    r = r ?: stacks.strings.bytes.failed ? -ENOMEM : 0;
    if (r == 0)
        *ret = MOVE_LEAVING(stacks, (struct stacks){0});
    return r;
}

void process_index_modules(struct span ledger, struct symbolizer *symbolizer) {
    AUTO(reader) struct reader reader = {.symbolizer = symbolizer};
    if (ledger_read_header(ledger, &reader.header))
        read_records(&reader, ledger);
    VECTOR_EACH (module, &reader.modules)
        open_symbols(&reader, module);
}
