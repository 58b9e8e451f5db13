#include "services/heap/probe/samples.h"

struct sample {
    const struct processes *processes;
    struct process *process;
    struct ledger *ledger;
    struct thread *thread;
    const struct event *event;
    int64_t time_ns;
};

static struct thread *find_thread(struct program *program, uint64_t id) {
    VECTOR_EACH (thread, &program->threads)
        if (thread->id == id)
            return thread;
    /* Threads come and go, so one that is between events gives up its place. */
    enum {
        MAX_IDLE_THREADS = 256
    };
    for (size_t i = 0; program->threads.count >= MAX_IDLE_THREADS && i < program->threads.count;
         i++) {
        struct thread *idle = &program->threads.items[(id + i) % program->threads.count];
        if (!idle->resized.address && idle->stack.size == 0)
            return idle->id = id, idle->top = UINT64_MAX, idle;
    }
    return vector_add(&program->threads, .id = id) < 0 ? NULL : vector_last(&program->threads);
}

/* --- Stacks. */

static void add_chunk(struct thread *thread, const struct chunk_event *chunk) {
    if (thread->stack.size == 0 ||
        thread->stack_address + thread->stack.size != chunk->event.address) {
        thread->stack_address = chunk->event.address;
        thread->stack.size = 0;
    }
    buffer_append(&thread->stack, chunk->bytes, sizeof(chunk->bytes));
}

static struct code *find_code(struct program *program, uint64_t address) {
    for (size_t i = program->code.count; i-- > 0;)
        if (address - program->code.items[i].start <
            program->code.items[i].end - program->code.items[i].start)
            return program->code.items[i].binary ? &program->code.items[i] : NULL;
    return NULL;
}

static uint16_t find_module(struct ledger *ledger, struct code *code) {
    if (code->module)
        return code->module;
    struct build_id id = elf_file_build_id(&code->binary->file);
    uint8_t bytes[MAX_BUILD_ID_BYTES];
    size_t size = strlen(id.text) / 2;
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)strtoul((char[]){id.text[2 * i], id.text[2 * i + 1], '\0'}, NULL, 16);
    return code->module = ledger_add_module(ledger, code->binary->path, (struct span){bytes, size},
                                            &code->binary->status);
}

static struct unwind_state first_state(const struct sample *sample) {
    /* The places in struct pt_regs, by DWARF's numbers. */
    static const uint8_t places[REGISTER_COUNT] = {10, 12, 11, 5, 13, 14, 4, 19, 9,
                                                   8,  7,  6,  3, 2,  1,  0, 16};
    const struct thread *thread = sample->thread;
    struct unwind_state state = {.has_called = true,
                                 .stack_address = thread->stack_address,
                                 .stack = buffer_span(&thread->stack)};
    for (size_t i = 0; i < REGISTER_COUNT; i++)
        state.registers[i] = ((const struct stack_event *)sample->event)->registers[places[i]];
    if (sample->event->is_at_ret) {
        struct cursor in =
            cursor_at(state.stack, state.registers[REGISTER_SP] - state.stack_address);
        state.registers[REGISTER_IP] = cursor_fixed(&in, 8);
        state.registers[REGISTER_SP] += 8;
    }
    return state;
}

static uint32_t find_stack(const struct sample *sample, enum account account) {
    struct thread *thread = sample->thread;
    struct unwind_state state = first_state(sample);
    uint64_t frames[MAX_STACK_DEPTH];
    size_t depth = 0;
    enum unwind_result result = thread->stack.size ? UNWIND_MOVED : UNWIND_LOST;
    if (thread->stack.size == 0)
        sample->ledger->header->flags |= LEDGER_LOST_STACKS;
    while (result == UNWIND_MOVED && depth < MAX_STACK_DEPTH) {
        uint64_t address = state.registers[REGISTER_IP] - state.has_called;
        struct code *code = find_code(&sample->process->program, address);
        frames[depth++] =
            code ? frame_of(find_module(sample->ledger, code), address - code->bias) : 0;
        result = unwinder_step(code ? code->binary->unwinder : NULL,
                               code ? address - code->bias : 0, &state);
    }
    /* From now on the kernel copies no more than that. */
    uint64_t top = result == UNWIND_OUTERMOST ? state.registers[REGISTER_SP] : 0;
    if (thread->stack.size > 0 && top != thread->top)
        kernel_set_stack_top(sample->processes->kernel, sample->process->id, thread->id,
                             thread->top = top);
    thread->stack.size = 0;
    return ledger_find_stack(sample->ledger, account, frames, depth);
}

/* --- Blocks. */

static void release(const struct sample *sample, uint64_t address) {
    struct block block;
    if (blocks_take(&sample->process->program.blocks, address, &block))
        ledger_count_free(sample->ledger, ACCOUNT_HEAP, &block, true, sample->time_ns);
}

static void add_block(const struct sample *sample, uint32_t stack, int64_t born_ns) {
    const struct event *event = sample->event;
    uint64_t mean = sample->processes->kernel->options.sample_bytes;
    float probability =
        mean == 1 || event->size >= mean ? 1 : (float)((double)event->size / (double)mean);
    struct block block = block_of(event->address, event->size, probability, stack, born_ns);
    release(sample, block.address);
    if (blocks_put(&sample->process->program.blocks, &block))
        ledger_count_allocation(sample->ledger, ACCOUNT_HEAP, &block, sample->time_ns);
    else
        sample->ledger->header->lost_count++;
}

static void finish_resizing(const struct sample *sample) {
    const struct event *event = sample->event;
    struct block old = MOVE_LEAVING(sample->thread->resized, (struct block){0});
    if (old.address && !event->address && event->size > 0) {
        release(sample, old.address);
        blocks_put(&sample->process->program.blocks, &old);
        return;
    }
    if (old.address)
        ledger_count_free(sample->ledger, ACCOUNT_HEAP, &old, !event->address, sample->time_ns);
    if (event->is_sampled)
        add_block(sample, old.stack ?: ledger_find_stack(sample->ledger, ACCOUNT_HEAP, NULL, 0),
                  old.address ? old.born_ns : sample->time_ns);
}

void samples_take(struct processes *processes, const struct event *event) {
    struct process *process = processes_find(processes, event->process_id);
    struct ledger *ledger = process ? process_find_ledger(processes, process) : NULL;
    struct thread *thread = ledger ? find_thread(&process->program, event->thread) : NULL;
    if (!thread)
        return;
    struct program *program = &process->program;
    int64_t now_ns = (int64_t)event->time_ns;
    struct sample sample = {processes, process, ledger, thread, event, now_ns};
    switch (event->kind) {
    case EVENT_CHUNK:
        return add_chunk(thread, (const struct chunk_event *)event);
    case EVENT_ALLOCATE:
        return add_block(&sample, find_stack(&sample, ACCOUNT_HEAP), now_ns);
    case EVENT_FREE:
        return release(&sample, event->address);
    case EVENT_RESIZE:
        return (void)blocks_take(&program->blocks, event->address, &thread->resized);
    case EVENT_RESIZED:
        return finish_resizing(&sample);
    case EVENT_MAP:
        return regions_add(
            &program->regions, ledger,
            block_of(event->address, event->size, 1, find_stack(&sample, ACCOUNT_MAPPED), now_ns),
            now_ns);
    case EVENT_UNMAP:
        return regions_remove(&program->regions, ledger, event->address, event->size, now_ns);
    default:
        return regions_move(&program->regions, ledger, event->old_address, event->old_size,
                            event->address, event->size, now_ns);
    }
}
