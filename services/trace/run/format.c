#include "services/trace/run/format.h"

#include "libs/base/cleanup.h"
#include "libs/base/compression.h"
#include "services/trace/run/batch.h"

#define COLUMN_COUNT(vector) (sizeof(VECTOR_ITEM(vector)) / sizeof(uint64_t))

#define PUT_TABLE(out, vector) \
    put_table(out, (const uint64_t *)(vector)->items, (vector)->count, COLUMN_COUNT(vector))

#define GET_TABLE(in, vector, bytes)                                                       \
    do {                                                                                   \
        uint64_t row_count = cursor_number_below(in, (in)->rest.size + 1);                 \
        (in)->failed |= vector_extend(vector, row_count) < 0;                              \
        get_table(in, (uint64_t *)(vector)->items, (vector)->count, COLUMN_COUNT(vector)); \
        *(bytes) += row_count * sizeof(VECTOR_ITEM(vector));                               \
    } while (0)

int format_open(struct span object, struct span *ret, struct error *err) {
    struct cursor in = cursor_over(object);
    uint64_t version = cursor_fixed(&in, 1);
    if (version != RUN_FORMAT_VERSION && version != RUN_FORMAT_WITH_PROGRAMS)
        return error_set(err, -EBADFD, "it has the format %d, which takes a later version of Kiln",
                         (int)version);
    *ret = in.rest;
    return 0;
}

static void put_table(struct buffer *out, const uint64_t *cells, size_t rows, size_t columns) {
    buffer_put_number(out, rows);
    buffer_put_number(out, columns);
    for (size_t column = 0; column < columns; column++) {
        for (uint64_t row = 0, above = 0; row < rows; row++) {
            uint64_t change = cells[row * columns + column] - above;
            buffer_put_number(out, change << 1 ^ -(change >> 63));
            above += change;
        }
    }
}

static void get_table(struct cursor *in, uint64_t *cells, size_t rows, size_t columns) {
    uint64_t stored_columns = cursor_number_below(in, columns + 1);
    for (size_t column = 0; column < stored_columns; column++) {
        for (uint64_t row = 0, value = 0; row < rows; row++) {
            uint64_t zigzag = cursor_number(in);
            cells[row * columns + column] = value += zigzag >> 1 ^ -(zigzag & 1);
        }
    }
}

int format_write_tables(const struct run *run, struct buffer *out) {
    AUTO(buffer) struct buffer plain = {0};
    buffer_put_sized(&plain, buffer_span(&run->strings.bytes));
    buffer_put_sized(&plain, buffer_span(&run->sketches));
    PUT_TABLE(&plain, &run->functions);
    PUT_TABLE(&plain, &run->threads);
    PUT_TABLE(&plain, &run->blocks);
    buffer_put_number(&plain, run->profiles.count);
    VECTOR_EACH (profile, &run->profiles) {
        PUT_TABLE(&plain, &profile->nodes);
        PUT_TABLE(&plain, &profile->totals);
        PUT_TABLE(&plain, &profile->edges);
    }
    bool has_programs = run->programs.count > 0;
    if (has_programs ||
        run->items.count + run->costs.count + run->compiles.count + run->commands.count > 0) {
        PUT_TABLE(&plain, &run->items);
        PUT_TABLE(&plain, &run->costs);
        PUT_TABLE(&plain, &run->compiles);
        PUT_TABLE(&plain, &run->commands);
        PUT_TABLE(&plain, &run->needs);
        PUT_TABLE(&plain, &run->headers);
    }
    if (has_programs)
        PUT_TABLE(&plain, &run->programs);
    buffer_append(out, &(uint8_t){has_programs ? RUN_FORMAT_WITH_PROGRAMS : RUN_FORMAT_VERSION}, 1);
    AUTO(compressor) struct compressor compressor = {buffer_sink, out, .level = 1};
    return plain.failed ? -ENOMEM : compressor_add(&compressor, buffer_span(&plain), true);
}

static bool is_valid_profile(const struct profile *profile, size_t function_count) {
    const struct node *nodes = profile->nodes.items;
    bool ok = profile->nodes.count > 0 && nodes[0].depth == 0;
    for (size_t i = 1; i < profile->nodes.count && ok; i++)
        ok = nodes[i].parent < i && nodes[i].function < function_count &&
             nodes[i].depth == nodes[nodes[i].parent].depth + 1;
    VECTOR_EACH (totals, &profile->totals)
        ok &= totals->function < function_count;
    VECTOR_EACH (edge, &profile->edges)
        ok &= edge->caller < function_count && edge->callee < function_count;
    return ok;
}

static bool is_valid_command(const struct run *run, const struct build_command *command) {
    const uint64_t texts[] = {command->name,         command->tool,          command->source,
                              command->output,       command->linker,        command->cause_kind,
                              command->cause_reason, command->cause_subject, command->cause_text};
    bool ok = command->action < ACTION_COUNT && command->outcome < OUTCOME_COUNT &&
              command_end_ns(command) >= command->start_ns &&
              command->first_need <= run->needs.count &&
              command->need_count <= run->needs.count - command->first_need;
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        ok &= texts[i] < run->strings.bytes.size;
    for (uint64_t i = 0; ok && i < command->need_count; i++)
        ok = run->needs.items[command->first_need + i].command <
             (uint64_t)(command - run->commands.items);
    return ok;
}

static bool is_valid_program(const struct run *run, const struct build_program *program) {
    size_t index = (size_t)(program - run->programs.items), text_size = run->strings.bytes.size;
    if (program->name >= text_size || program->command_line >= text_size ||
        program->pattern >= text_size || program->role >= PROGRAM_ROLE_COUNT ||
        program->command > run->commands.count || program->parent > index ||
        program_end_ns(program) < program->start_ns)
        return false;
    const struct build_program *parent = run_parent(run, program);
    if (!parent)
        return index == 0;
    return parent->start_ns <= program->start_ns &&
           program_end_ns(program) <= program_end_ns(parent);
}

static bool is_valid_build(const struct run *run) {
    bool ok = true;
    VECTOR_EACH (compile, &run->compiles)
        ok &= compile->name < run->strings.bytes.size && compile->compiler < COMPILER_COUNT &&
              compile->command <= run->commands.count;
    VECTOR_EACH (command, &run->commands)
        ok = ok && is_valid_command(run, command);
    VECTOR_EACH (program, &run->programs)
        ok = ok && is_valid_program(run, program);
    VECTOR_EACH (header, &run->headers)
        ok &= header->path < run->strings.bytes.size;
    return ok;
}

static bool is_valid(const struct run *run) {
    const struct buffer *strings = &run->strings.bytes;
    bool ok = run->profiles.count > 0 && !strings->failed && !run->sketches.failed &&
              strings->size > 0 && strings->data[strings->size - 1] == '\0';
    VECTOR_EACH (function, &run->functions)
        ok &= function->symbol < strings->size && function->path < strings->size &&
              function->file < strings->size &&
              (function->item <= run->items.count || function->item == ID_NONE);
    VECTOR_EACH (item, &run->items)
        ok &= item->label < strings->size;
    VECTOR_EACH (cost, &run->costs)
        ok &= cost->kind < COST_KIND_COUNT && cost->name < strings->size &&
              cost->parent <= (uint64_t)(cost - run->costs.items);
    VECTOR_EACH (thread, &run->threads)
        ok &= thread->name < strings->size && thread->process_name < strings->size &&
              thread->first_block <= run->blocks.count &&
              thread->block_count <= run->blocks.count - thread->first_block;
    VECTOR_EACH (block, &run->blocks)
        ok = ok && block->count > 0 && block->count <= BATCH_EVENTS &&
             block->start_node < run->profiles.items->nodes.count;
    VECTOR_EACH (profile, &run->profiles)
        ok &= is_valid_profile(profile, run->functions.count);
    return ok;
}

int format_read_tables(struct span object, struct run *ret, size_t *ret_bytes, struct error *err) {
    AUTO(buffer) struct buffer plain = {0};
    AUTO(decompressor) struct decompressor decompressor = {buffer_sink, .context = &plain};
    int r = format_open(object, &object, err) ?: decompressor_add(&decompressor, object);
    if (r < 0 && r != -EILSEQ)
        return r;
    AUTO(run) struct run run = {0};
    struct cursor in = cursor_over(buffer_span(&plain));
    buffer_sink(&run.strings.bytes, cursor_sized(&in));
    buffer_sink(&run.sketches, cursor_sized(&in));
    size_t bytes = run.strings.bytes.size + run.sketches.size;
    GET_TABLE(&in, &run.functions, &bytes);
    GET_TABLE(&in, &run.threads, &bytes);
    GET_TABLE(&in, &run.blocks, &bytes);
    uint64_t profile_count = cursor_number_below(&in, in.rest.size + 1);
    in.failed |= vector_extend(&run.profiles, profile_count) < 0;
    VECTOR_EACH (profile, &run.profiles) {
        GET_TABLE(&in, &profile->nodes, &bytes);
        GET_TABLE(&in, &profile->totals, &bytes);
        GET_TABLE(&in, &profile->edges, &bytes);
    }
    if (in.rest.size > 0) {
        GET_TABLE(&in, &run.items, &bytes);
        GET_TABLE(&in, &run.costs, &bytes);
        GET_TABLE(&in, &run.compiles, &bytes);
        GET_TABLE(&in, &run.commands, &bytes);
        GET_TABLE(&in, &run.needs, &bytes);
        GET_TABLE(&in, &run.headers, &bytes);
    }
    if (in.rest.size > 0)
        GET_TABLE(&in, &run.programs, &bytes);
    if (r < 0 || !cursor_is_done(&in) || !is_valid(&run) || !is_valid_build(&run))
        return error_set(err, -EBADMSG, "its tables are damaged");
    *ret = MOVE_LEAVING(run, (struct run){0});
    *ret_bytes = bytes;
    return 0;
}
