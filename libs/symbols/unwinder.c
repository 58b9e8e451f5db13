#include "libs/symbols/unwinder.h"

#include <dwarf.h>

#include "libs/base/id_map.h"
#include "libs/base/vector.h"
#include "libs/symbols/frame_rules.h"

enum {
    MAX_RULE_SETS = 1 << 16,
    MAX_OPERANDS = 16,
    MAX_EXPRESSION_BYTES = 256,
};

/* Those that a callee restores. */
static const uint8_t saved_registers[] = {3, REGISTER_BP, 12, 13, 14, 15, REGISTER_IP};

struct rule_set {
    bool is_known;
    bool is_signal;
    struct rule frame_address;
    struct rule saved[ARRAY_SIZE(saved_registers)];
};

struct unwinder {
    struct call_frames frames;
    VECTOR(struct rule_set) sets;
    struct id_map by_address;
};

int unwinder_new(struct span elf, struct unwinder **ret, struct error *err) {
    AUTO(elf_file) struct elf_file file = {0};
    int r = elf_file_open(elf, &file, err);
    struct unwinder *unwinder = r == 0 ? calloc(1, sizeof(*unwinder)) : NULL;
    if (!unwinder)
        return r ?: -ENOMEM;
    call_frames_init(&unwinder->frames, &file);
    *ret = unwinder;
    return 0;
}

void unwinder_free(struct unwinder *unwinder) {
    if (!unwinder)
        return;
    call_frames_cleanup(&unwinder->frames);
    vector_cleanup(&unwinder->sets);
    id_map_cleanup(&unwinder->by_address);
    free(unwinder);
}

static void decode(struct unwinder *unwinder, uint64_t address, struct rule_set *set) {
    struct frame_entry entry;
    struct frame_rules rules;
    if (!call_frames_find(&unwinder->frames, address, &entry) ||
        !frame_rules_at(&entry, address, &rules))
        return;
    *set = (struct rule_set){true, entry.is_signal, .frame_address = rules.frame_address};
    for (size_t i = 0; i < ARRAY_SIZE(saved_registers); i++)
        set->saved[i] = rules.registers[saved_registers[i]];
}

static const struct rule_set *find_rules(struct unwinder *unwinder, uint64_t address) {
    if (unwinder->sets.count == MAX_RULE_SETS) {
        unwinder->sets.count = 0;
        id_map_cleanup(&unwinder->by_address);
    }
    uint32_t *index = id_map_at(&unwinder->by_address, address);
    if (index && *index == ID_NONE &&
        vector_extend(&unwinder->sets, unwinder->sets.count + 1) == 0) {
        *index = (uint32_t)unwinder->sets.count - 1;
        decode(unwinder, address, vector_last(&unwinder->sets));
    }
    return index && *index != ID_NONE ? &unwinder->sets.items[*index] : NULL;
}

bool unwinder_covers(struct unwinder *unwinder, uint64_t address) {
    const struct rule_set *set = find_rules(unwinder, address);
    return set && set->is_known;
}

static bool load(const struct unwind_state *state, uint64_t address, uint64_t *ret) {
    struct cursor in = cursor_at(state->stack, address - state->stack_address);
    *ret = cursor_fixed(&in, 8);
    return !in.failed;
}

static bool add_register(const struct unwind_state *state, uint64_t number, uint64_t offset,
                         uint64_t *ret) {
    if (number < REGISTER_COUNT)
        *ret = state->registers[number] + offset;
    return number < REGISTER_COUNT;
}

/* For an operation that takes nothing from the stack. */
static bool produce(uint8_t atom, struct cursor *in, const struct unwind_state *state,
                    uint64_t *ret) {
    if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31) {
        *ret = atom - DW_OP_lit0;
    } else if (atom >= DW_OP_const1u && atom <= DW_OP_const8s) {
        /* Each size has an unsigned one, and then a signed one. */
        unsigned size = 1U << (atom - DW_OP_const1u) / 2;
        uint64_t sign = (uint64_t)((atom - DW_OP_const1u) % 2) << (8 * size - 1);
        *ret = (cursor_fixed(in, size) ^ sign) - sign;
    } else if (atom == DW_OP_constu || atom == DW_OP_consts) {
        *ret = atom == DW_OP_constu ? cursor_number(in) : (uint64_t)cursor_signed(in);
    } else if ((atom >= DW_OP_breg0 && atom <= DW_OP_breg31) || atom == DW_OP_bregx) {
        uint64_t number = atom == DW_OP_bregx ? cursor_number(in) : (uint64_t)(atom - DW_OP_breg0);
        return add_register(state, number, (uint64_t)cursor_signed(in), ret);
    } else {
        return false;
    }
    return true;
}

/* Those of linkers' stubs, and of functions that align their frame. */
static bool combine(uint8_t atom, uint64_t *left, uint64_t right) {
    switch (atom) {
    case DW_OP_plus:
        return *left += right, true;
    case DW_OP_minus:
        return *left -= right, true;
    case DW_OP_mul:
        return *left *= right, true;
    case DW_OP_and:
        return *left &= right, true;
    case DW_OP_shl:
        return *left <<= right % 64, true;
    case DW_OP_ge:
        return *left = (int64_t)*left >= (int64_t)right, true;
    default:
        return false;
    }
}

static bool evaluate(struct span expression, const struct unwind_state *state,
                     uint64_t frame_address, uint64_t *ret) {
    uint64_t operands[MAX_OPERANDS] = {frame_address};
    uint64_t *top = operands;
    struct cursor in = cursor_over(expression);
    bool ok = expression.size <= MAX_EXPRESSION_BYTES;
    while (ok && in.rest.size > 0 && !in.failed) {
        uint8_t atom = (uint8_t)cursor_fixed(&in, 1);
        if (top + 1 < operands + MAX_OPERANDS && produce(atom, &in, state, top + 1))
            top++;
        else if (atom == DW_OP_plus_uconst)
            *top += cursor_number(&in);
        else if (atom == DW_OP_deref)
            ok = load(state, *top, top);
        else if ((ok = top > operands))
            top--, ok = atom == DW_OP_drop || combine(atom, top, top[1]);
    }
    *ret = *top;
    return ok && !in.failed;
}

static bool apply(const struct rule *rule, const struct unwind_state *state, uint64_t frame_address,
                  uint64_t *ret) {
    *ret = frame_address + rule->offset;
    switch (rule->kind) {
    case RULE_AT_OFFSET:
        return load(state, *ret, ret);
    case RULE_IS_REGISTER:
        return add_register(state, rule->source, rule->offset, ret);
    case RULE_AT_EXPRESSION:
        return evaluate(rule->expression, state, frame_address, ret) && load(state, *ret, ret);
    case RULE_IS_EXPRESSION:
        return evaluate(rule->expression, state, frame_address, ret);
    default:
        return rule->kind == RULE_IS_OFFSET;
    }
}

static enum unwind_result follow_frame_pointer(struct unwind_state *state) {
    uint64_t *registers = state->registers;
    uint64_t frame = registers[REGISTER_BP];
    if (frame < registers[REGISTER_SP] || !load(state, frame, &registers[REGISTER_BP]) ||
        !load(state, frame + 8, &registers[REGISTER_IP]))
        return UNWIND_LOST;
    registers[REGISTER_SP] = frame + 16;
    state->has_called = true;
    return UNWIND_MOVED;
}

enum unwind_result unwinder_step(struct unwinder *unwinder, uint64_t address,
                                 struct unwind_state *state) {
    const struct rule_set *set = unwinder ? find_rules(unwinder, address) : NULL;
    if (!set || !set->is_known)
        return follow_frame_pointer(state);
    if (set->saved[ARRAY_SIZE(saved_registers) - 1].kind == RULE_NONE)
        return UNWIND_OUTERMOST;
    struct unwind_state caller = *state;
    uint64_t *frame_address = &caller.registers[REGISTER_SP];
    if (!apply(&set->frame_address, state, 0, frame_address) ||
        *frame_address < state->registers[REGISTER_SP])
        return UNWIND_LOST;
    for (size_t i = 0; i < ARRAY_SIZE(saved_registers); i++) {
        /* One that an epilogue has popped lies below the copy, and is in its register again. */
        uint64_t value;
        if (apply(&set->saved[i], state, *frame_address, &value))
            caller.registers[saved_registers[i]] = value;
        else if (saved_registers[i] == REGISTER_IP)
            return UNWIND_LOST;
    }
    caller.has_called = !set->is_signal;
    *state = caller;
    return state->registers[REGISTER_IP] ? UNWIND_MOVED : UNWIND_OUTERMOST;
}
