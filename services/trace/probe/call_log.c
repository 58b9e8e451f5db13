#include "services/trace/probe/call_log.h"

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "services/trace/sources/probe_log.h"

static int put(struct call_log *log, const void *data, size_t size) {
    return fwrite_unlocked(data, size, 1, log->file) == 1 ? 0 : negative_errno();
}

static int put_record(struct call_log *log, const struct event *event, uint64_t address,
                      enum probe_record_kind kind) {
    struct probe_record record = {event->time_ns, address, event->process_id, event->thread_id,
                                  kind};
    return put(log, &record, sizeof(record));
}

int call_log_open(struct call_log *log, const char *path, const struct binary *binary,
                  const struct plan *plan, uint32_t function_count) {
    log->plan = plan;
    log->file = fopen(path, "we");
    if (!log->file)
        return negative_errno();
    struct probe_log_header header = {
        .inode = binary->inode,
        .function_count = function_count,
        .path_bytes = (uint32_t)strlen(binary->path),
    };
    memcpy(header.magic, PROBE_LOG_MAGIC, sizeof(header.magic));
    snprintf(header.build_id, sizeof(header.build_id), "%s", elf_file_build_id(&binary->file).text);
    return put(log, &header, sizeof(header))
               ?: put(log, binary->path, header.path_bytes)
                      ?: (fflush(log->file) == 0 ? 0 : negative_errno());
}

/* Returns NULL when out of memory. */
static call_stack *stack_of(struct call_log *log, uint32_t thread_id) {
    uint32_t *index = id_map_at(&log->stacks_by_thread, thread_id);
    if (index && *index == ID_NONE && vector_extend(&log->stacks, log->stacks.count + 1) == 0)
        *index = (uint32_t)log->stacks.count - 1;
    return index && *index != ID_NONE ? &log->stacks.items[*index] : NULL;
}

static int unwind_below(struct call_log *log, call_stack *stack, const struct event *event,
                        uint64_t stack_pointer) {
    int r = 0;
    while (r == 0 && stack->count > 0 && vector_last(stack)->stack_pointer < stack_pointer)
        r = put_record(log, event, stack->items[--stack->count].address, PROBE_UNWOUND);
    return r;
}

/* The innermost frame, if it is the one that the event happened in. */
static struct frame *frame_of(call_stack *stack, const struct site *site,
                              const struct event *event) {
    struct frame *top = stack->count > 0 ? vector_last(stack) : NULL;
    return top && top->stack_pointer == event->stack_pointer &&
                   top->address == site->function.body.address
               ? top
               : NULL;
}

static int enter(struct call_log *log, call_stack *stack, const struct site *site,
                 const struct event *event) {
    struct frame *frame = frame_of(stack, site, event);
    if (frame && (frame->is_restarting || site->is_leaf_loop)) {
        frame->is_restarting = false;
        return 0;
    }
    uint64_t address = site->function.body.address;
    return unwind_below(log, stack, event, event->stack_pointer + 1)
               ?: vector_add(stack, address, event->stack_pointer, false)
                      ?: put_record(log, event, address, PROBE_ENTER);
}

/* A jump through memory has no known target. It counts as a tail call if the frame is gone. */
static bool leaves(const struct site *site, const struct event *event) {
    if (site->action != SITE_MAY_LEAVE)
        return site->action == SITE_LEAVES;
    uint64_t target = site->address + event->jump_distance;
    return site->target_register == SAVED_NONE || target == site->function.body.address ||
           !function_contains(&site->function, target);
}

static int add_hit(struct call_log *log, call_stack *stack, const struct event *event) {
    const struct site *site = &log->plan->sites.items[event->site];
    int r = unwind_below(log, stack, event, event->stack_pointer);
    if (r == 0 && site->is_entry)
        r = enter(log, stack, site, event);
    if (r < 0 || !event->is_taken)
        return r;
    struct frame *frame = frame_of(stack, site, event);
    if (frame && site->action == SITE_RESTARTS)
        frame->is_restarting = true;
    if (!leaves(site, event))
        return 0;
    if (!frame) {
        log->lost_count += event->follows_loss;
        return 0;
    }
    stack->count--;
    return put_record(log, event, frame->address, PROBE_EXIT);
}

int call_log_add(void *context, const struct event *event) {
    struct call_log *log = context;
    call_stack *stack = stack_of(log, event->thread_id);
    if (!stack)
        return -ENOMEM;
    if (event->kind == EVENT_HIT)
        return add_hit(log, stack, event);
    if (event->kind == EVENT_EXEC)
        return unwind_below(log, stack, event, UINT64_MAX);
    vector_cleanup(stack);
    *stack = (call_stack){0};
    return 0;
}

int call_log_finish(struct call_log *log, uint64_t lost_in_kernel) {
    log->lost_count += lost_in_kernel;
    struct event end = {.time_ns = (uint64_t)clock_monotonic_ns()};
    return put_record(log, &end, log->lost_count, PROBE_END)
               ?: (fclose(MOVE(log->file)) == 0 ? 0 : negative_errno());
}

void call_log_cleanup(struct call_log *log) {
    if (log->file)
        fclose(log->file);
    VECTOR_EACH (stack, &log->stacks)
        vector_cleanup(stack);
    vector_cleanup(&log->stacks);
    id_map_cleanup(&log->stacks_by_thread);
}
