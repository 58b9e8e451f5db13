#include "libs/symbols/unwinder.h"

#include <dwarf.h>

#include "libs/base/id_map.h"
#include "libs/base/vector.h"
#include "libs/symbols/debug_info.h"

enum {
    MAX_RULE_SETS = 1 << 16,
    MAX_OPERANDS = 16,
    SHORT_OPERATIONS = 3,
};

/* Those that a callee restores. */
static const uint8_t saved_registers[] = {3, REGISTER_BP, 12, 13, 14, 15, REGISTER_IP};

/* A DWARF expression. libdw keeps the long ones. */
struct rule {
    size_t count;
    const Dwarf_Op *kept;
    Dwarf_Op own[SHORT_OPERATIONS];
};

struct rule_set {
    bool is_known;
    bool is_signal;
    struct rule frame_address;
    struct rule saved[ARRAY_SIZE(saved_registers)];
};

struct unwinder {
    struct elf_file file;
    Dwarf_CFI *eh_frame;
    Dwarf *dwarf; /* only for a .debug_frame */
    VECTOR(struct rule_set) sets;
    struct id_map by_address;
};

int unwinder_new(struct span elf, struct unwinder **ret, struct error *err) {
    AUTO(unwinder) struct unwinder *unwinder = calloc(1, sizeof(*unwinder));
    int r = unwinder ? elf_file_open(elf, &unwinder->file, err) : -ENOMEM;
    if (r < 0)
        return r;
    unwinder->eh_frame = dwarf_getcfi_elf(unwinder->file.elf);
    /* libdw would unpack compressed sections in place. */
    bool is_plain = true;
    for (struct elf_section section = {0}; elf_file_next(&unwinder->file, &section);)
        is_plain &= !(section.header.sh_flags & SHF_COMPRESSED) && !strstr(section.name, "zdebug");
    if (is_plain && elf_file_section(&unwinder->file, ".debug_frame").handle)
        unwinder->dwarf = dwarf_begin_elf(unwinder->file.elf, DWARF_C_READ, NULL);
    *ret = MOVE(unwinder);
    return 0;
}

void unwinder_free(struct unwinder *unwinder) {
    if (!unwinder)
        return;
    dwarf_cfi_end(unwinder->eh_frame);
    dwarf_end(unwinder->dwarf);
    elf_file_cleanup(&unwinder->file);
    vector_cleanup(&unwinder->sets);
    id_map_cleanup(&unwinder->by_address);
    free(unwinder);
}

static void keep(struct rule *rule, const Dwarf_Op *operations, size_t count) {
    *rule = (struct rule){count, .kept = count > SHORT_OPERATIONS ? operations : NULL};
    for (size_t i = 0; i < count && count <= SHORT_OPERATIONS; i++)
        rule->own[i] = operations[i];
}

static void decode(struct unwinder *unwinder, uint64_t address, struct rule_set *set) {
    AUTO(memory) Dwarf_Frame *frame = NULL;
    Dwarf_Op *operations;
    size_t count;
    if ((dwarf_cfi_addrframe(unwinder->eh_frame, address, &frame) != 0 &&
         dwarf_cfi_addrframe(dwarf_getcfi(unwinder->dwarf), address, &frame) != 0) ||
        dwarf_frame_cfa(frame, &operations, &count) != 0)
        return;
    set->is_known = true;
    dwarf_frame_info(frame, NULL, NULL, &set->is_signal);
    keep(&set->frame_address, operations, count);
    for (size_t i = 0; i < ARRAY_SIZE(saved_registers); i++) {
        Dwarf_Op storage[SHORT_OPERATIONS];
        if (dwarf_frame_register(frame, saved_registers[i], storage, &operations, &count) == 0)
            keep(&set->saved[i], operations, count);
    }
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

/* For an operation that takes no operand. */
static bool produce(const Dwarf_Op *op, const struct unwind_state *state, uint64_t frame_address,
                    uint64_t *ret) {
    if (op->atom == DW_OP_call_frame_cfa)
        *ret = frame_address;
    else if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
        *ret = op->atom - DW_OP_lit0;
    else if (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts)
        *ret = op->number;
    else if (op->atom >= DW_OP_breg0 && op->atom < DW_OP_breg0 + REGISTER_COUNT)
        *ret = state->registers[op->atom - DW_OP_breg0] + op->number;
    else if ((op->atom == DW_OP_bregx || op->atom == DW_OP_regx) && op->number < REGISTER_COUNT)
        *ret = state->registers[op->number] + (op->atom == DW_OP_bregx ? op->number2 : 0);
    else
        return false;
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

/* With `is_place`, the expression may say where the value lies. */
static bool evaluate(const struct rule *rule, const struct unwind_state *state,
                     uint64_t frame_address, bool is_place, uint64_t *ret) {
    uint64_t operands[MAX_OPERANDS + 1] = {0};
    uint64_t *top = operands;
    bool ok = true;
    for (size_t i = 0; i < rule->count && ok; i++) {
        const Dwarf_Op *op = &(rule->kept ?: rule->own)[i];
        is_place &= op->atom != DW_OP_stack_value && op->atom != DW_OP_regx;
        if (top < operands + MAX_OPERANDS && produce(op, state, frame_address, top + 1))
            top++;
        else if (op->atom == DW_OP_plus_uconst)
            *top += op->number;
        else if (op->atom == DW_OP_deref)
            ok = load(state, *top, top);
        else if (op->atom != DW_OP_stack_value && (ok = top > operands + 1))
            top--, ok = combine(op->atom, top, top[1]);
    }
    *ret = *top;
    return ok && top > operands && (!is_place || load(state, *top, ret));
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
    if (set->saved[ARRAY_SIZE(saved_registers) - 1].count == 0)
        return UNWIND_OUTERMOST;
    struct unwind_state caller = *state;
    uint64_t *frame_address = &caller.registers[REGISTER_SP];
    if (!evaluate(&set->frame_address, state, 0, false, frame_address) ||
        *frame_address < state->registers[REGISTER_SP])
        return UNWIND_LOST;
    for (size_t i = 0; i < ARRAY_SIZE(saved_registers); i++) {
        /* One that an epilogue has popped lies below the copy, and is in its register again. */
        uint64_t value;
        if (evaluate(&set->saved[i], state, *frame_address, true, &value))
            caller.registers[saved_registers[i]] = value;
        else if (saved_registers[i] == REGISTER_IP)
            return UNWIND_LOST;
    }
    caller.has_called = !set->is_signal;
    *state = caller;
    return state->registers[REGISTER_IP] ? UNWIND_MOVED : UNWIND_OUTERMOST;
}
