#include "services/trace/sources/perf_sample.h"

enum {
    BRANCH_BYTES = 24,
    BRANCHES_HAVE_COUNTERS = 1 << 19,
};

static uint64_t word_if(struct cursor *in, uint64_t is_there) {
    return cursor_fixed(in, is_there ? 8 : 0);
}

static struct span take_array(struct cursor *in, uint64_t count, size_t item_bytes) {
    return cursor_take(in, count > UINT16_MAX ? UINT64_MAX : count * item_bytes);
}

static void read_counters(uint64_t format, struct cursor *in, struct perf_sample *sample) {
    bool is_group = format & PERF_FORMAT_GROUP;
    uint64_t count = is_group ? cursor_fixed(in, 8) : 1;
    word_if(in, format & PERF_FORMAT_TOTAL_TIME_ENABLED);
    word_if(in, format & PERF_FORMAT_TOTAL_TIME_RUNNING);
    sample->member_bytes =
        8 + (format & PERF_FORMAT_ID ? 8 : 0) + (format & PERF_FORMAT_LOST ? 8 : 0);
    struct span members = take_array(in, count, sample->member_bytes);
    if (is_group && (format & PERF_FORMAT_ID))
        sample->members = members;
}

static void skip_branches(uint64_t kinds, struct cursor *in) {
    uint64_t count = cursor_fixed(in, 8);
    word_if(in, kinds & PERF_SAMPLE_BRANCH_HW_INDEX);
    take_array(in, count, BRANCH_BYTES + (kinds & BRANCHES_HAVE_COUNTERS ? 8 : 0));
}

/* Returns whether they are those of a 64-bit program. */
static bool read_registers(uint64_t mask, struct cursor *in, struct unwind_state *state) {
    /* DWARF's numbers, in perf's order. */
    static const int8_t numbers[] = {0,  3,  2,  1,  4, 5, 6,  7,  16, -1, -1, -1,
                                     -1, -1, -1, -1, 8, 9, 10, 11, 12, 13, 14, 15};
    uint64_t abi = cursor_fixed(in, 8);
    for (uint64_t left = abi ? mask : 0; left; left &= left - 1) {
        size_t index = (size_t)__builtin_ctzll(left);
        uint64_t value = cursor_fixed(in, 8);
        if (index < ARRAY_SIZE(numbers) && numbers[index] >= 0)
            state->registers[numbers[index]] = value;
    }
    return abi == PERF_SAMPLE_REGS_ABI_64 && state->registers[REGISTER_IP];
}

bool perf_sample_parse(const struct perf_event_attr *event, struct cursor in,
                       struct perf_sample *ret) {
    uint64_t fields = event->sample_type;
    *ret = (struct perf_sample){0};
    word_if(&in, fields & PERF_SAMPLE_IDENTIFIER);
    ret->ip = word_if(&in, fields & PERF_SAMPLE_IP);
    uint64_t ids = word_if(&in, fields & PERF_SAMPLE_TID);
    ret->process_id = (uint32_t)ids;
    ret->thread_id = (uint32_t)(ids >> 32);
    ret->time_ns = word_if(&in, fields & PERF_SAMPLE_TIME);
    uint64_t unused = PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU;
    take_array(&in, (uint64_t)__builtin_popcountll(fields & unused), 8);
    ret->period = fields & PERF_SAMPLE_PERIOD ? cursor_fixed(&in, 8) : event->sample_period;
    if (fields & PERF_SAMPLE_READ)
        read_counters(event->read_format, &in, ret);
    if (fields & PERF_SAMPLE_CALLCHAIN)
        ret->chain = take_array(&in, cursor_fixed(&in, 8), 8);
    if (fields & PERF_SAMPLE_RAW)
        cursor_take(&in, cursor_fixed(&in, 4));
    if (fields & PERF_SAMPLE_BRANCH_STACK)
        skip_branches(event->branch_sample_type, &in);
    bool has_registers = (fields & PERF_SAMPLE_REGS_USER) &&
                         read_registers(event->sample_regs_user, &in, &ret->user);
    if (fields & PERF_SAMPLE_STACK_USER) {
        struct span *stack = &ret->user.stack;
        *stack = cursor_take(&in, cursor_fixed(&in, 8));
        uint64_t used = word_if(&in, stack->size);
        stack->size = used < stack->size ? used : stack->size;
        ret->user.stack_address = ret->user.registers[REGISTER_SP];
        ret->has_stack = has_registers;
    }
    return !in.failed;
}
