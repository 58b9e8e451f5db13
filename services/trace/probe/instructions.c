#include "services/trace/probe/instructions.h"

#include <Zydis/Zydis.h>

#include "libs/base/cleanup.h"
#include "services/trace/probe/events.h"

struct decoding {
    const struct binary *binary;
    const struct function *function;
    ZydisDecodedInstruction current;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisRegister sum;    /* that the instruction before added another register to */
    bool has_hidden_ways; /* to its own code: through tables, or the landing pads of calls */
    bool points_inside;
};

static uint8_t saved_register(ZydisRegister name) {
    static const ZydisRegister order[SAVED_GENERAL_COUNT] = {
        ZYDIS_REGISTER_R15, ZYDIS_REGISTER_R14, ZYDIS_REGISTER_R13, ZYDIS_REGISTER_R12,
        ZYDIS_REGISTER_RBP, ZYDIS_REGISTER_RBX, ZYDIS_REGISTER_R11, ZYDIS_REGISTER_R10,
        ZYDIS_REGISTER_R9,  ZYDIS_REGISTER_R8,  ZYDIS_REGISTER_RAX, ZYDIS_REGISTER_RCX,
        ZYDIS_REGISTER_RDX, ZYDIS_REGISTER_RSI, ZYDIS_REGISTER_RDI,
    };
    for (size_t i = 0; i < ARRAY_SIZE(order); i++)
        if (order[i] == name)
            return (uint8_t)i;
    return SAVED_NONE;
}

/* The kernel refuses most of these. It takes some with VEX or EVEX for the jumps that have the same
 * opcode, would hit a repeated one in each round, and would let pushf see the trap flag. */
static bool is_probeable(const ZydisDecodedInstruction *instruction) {
    for (size_t i = 0; i < instruction->raw.prefix_count; i++)
        if (strchr("\x26\x2e\x36\x3e\xf0", instruction->raw.prefixes[i].value))
            return false;
    return instruction->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY &&
           instruction->meta.category != ZYDIS_CATEGORY_STRINGOP &&
           instruction->meta.category != ZYDIS_CATEGORY_SYSCALL &&
           instruction->mnemonic != ZYDIS_MNEMONIC_PUSHFQ &&
           instruction->mnemonic != ZYDIS_MNEMONIC_POPFQ;
}

/* Knows the ways in which compilers write a switch, to spare it a probe. */
static bool is_switch(const struct decoding *decoding) {
    const ZydisDecodedOperand *operand = &decoding->operands[0];
    if (decoding->current.attributes & ZYDIS_ATTRIB_HAS_NOTRACK)
        return true;
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
        return operand->reg.value == decoding->sum;
    if (operand->mem.base != ZYDIS_REGISTER_NONE || operand->mem.index == ZYDIS_REGISTER_NONE)
        return false;
    struct cursor table =
        cursor_over(binary_bytes_at(decoding->binary, (uint64_t)operand->mem.disp.value, 8));
    return function_contains(decoding->function, cursor_fixed(&table, 8));
}

static void classify_jump(const struct decoding *decoding, struct instruction *out) {
    const ZydisDecodedInstruction *current = &decoding->current;
    const ZydisDecodedOperand *operand = &decoding->operands[0];
    if (operand->type != ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        out->flow = is_switch(decoding) ? FLOW_SWITCH : FLOW_INDIRECT;
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
            out->target_register = saved_register(operand->reg.value);
        return;
    }
    out->flow = FLOW_JUMP;
    if (current->mnemonic == ZYDIS_MNEMONIC_JMP)
        return;
    out->condition = current->opcode & 15;
    /* The conditions of the others, such as jrcxz and xbegin, are not in the flags. */
    out->is_probeable &= current->opcode >> 4 == 7 || current->opcode >> 4 == 8;
}

static void classify(const struct decoding *decoding, struct instruction *out) {
    const ZydisDecodedInstruction *current = &decoding->current;
    ZydisInstructionCategory category = current->meta.category;
    if (current->raw.imm[0].is_relative)
        out->target = out->address + out->size + (uint64_t)current->raw.imm[0].value.s;
    if (current->mnemonic == ZYDIS_MNEMONIC_RET)
        out->flow = FLOW_RETURN;
    else if (category == ZYDIS_CATEGORY_CALL)
        out->flow = FLOW_CALL;
    else if (current->mnemonic == ZYDIS_MNEMONIC_JMP || current->raw.imm[0].is_relative)
        classify_jump(decoding, out);
    else if (current->mnemonic == ZYDIS_MNEMONIC_UD2 || current->mnemonic == ZYDIS_MNEMONIC_HLT ||
             current->mnemonic == ZYDIS_MNEMONIC_INT3)
        out->flow = FLOW_TRAP;
    out->is_probeable &= out->flow != FLOW_TRAP;
}

static bool is_interior(const struct function *function, uint64_t address) {
    return address != function->body.address && function_contains(function, address);
}

/* Returns -EILSEQ if the instruction reads the function's own bytes. */
static int inspect_operands(struct decoding *decoding, struct instruction *out) {
    bool is_at_fixed_address = decoding->binary->file.header.e_type == ET_EXEC;
    for (size_t i = 0; i < decoding->current.operand_count; i++) {
        const ZydisDecodedOperand *operand = &decoding->operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
            out->moves_stack |= operand->reg.value == ZYDIS_REGISTER_RSP &&
                                (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE);
        } else if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
            decoding->points_inside |= is_at_fixed_address && !operand->imm.is_relative &&
                                       is_interior(decoding->function, operand->imm.value.u);
        } else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
            bool is_relative = operand->mem.base == ZYDIS_REGISTER_RIP;
            uint64_t address =
                (uint64_t)operand->mem.disp.value + (is_relative ? out->address + out->size : 0);
            if (!is_relative && !is_at_fixed_address)
                continue;
            if (operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN)
                decoding->points_inside |= is_interior(decoding->function, address);
            else if (function_contains(decoding->function, address))
                return -EILSEQ;
        }
    }
    return 0;
}

static int decode_extent(struct decoding *decoding, struct extent extent, instruction_list *list) {
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    struct cursor in = cursor_over(binary_bytes_at(decoding->binary, extent.address, extent.size));
    if (in.rest.size != extent.size)
        return -EILSEQ;
    const ZydisDecodedInstruction *current = &decoding->current;
    const ZydisDecodedOperand *operands = decoding->operands;
    for (; in.rest.size > 0; cursor_take(&in, current->length)) {
        if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, in.rest.data, in.rest.size,
                                               &decoding->current, decoding->operands)))
            return -EILSEQ;
        struct instruction out = {
            .address = extent.address + extent.size - in.rest.size,
            .size = current->length,
            .condition = CONDITION_ALWAYS,
            .target_register = SAVED_NONE,
            .is_probeable = is_probeable(current),
        };
        classify(decoding, &out);
        /* Such a call makes an address: of data, or for a retpoline to overwrite. */
        if (out.flow == FLOW_CALL && is_interior(decoding->function, out.target))
            return -EILSEQ;
        int r = inspect_operands(decoding, &out) ?: vector_push(list, out);
        if (r < 0)
            return r;
        decoding->has_hidden_ways |=
            out.flow == FLOW_CALL || out.flow == FLOW_INDIRECT || out.flow == FLOW_SWITCH;
        bool is_sum = current->mnemonic == ZYDIS_MNEMONIC_ADD &&
                      operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
                      operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER;
        decoding->sum = is_sum ? operands[0].reg.value : ZYDIS_REGISTER_NONE;
    }
    return 0;
}

/* The index of the instruction that starts at the address, or the count. */
static size_t index_at(const struct function *function, const instruction_list *list,
                       uint64_t address) {
    bool is_cold = !extent_contains(function->body, address);
    size_t index = COUNT_LEADING(i, list->count,
                                 is_cold == !extent_contains(function->body, list->items[i].address)
                                     ? list->items[i].address < address
                                     : is_cold);
    return index < list->count && list->items[index].address == address ? index : list->count;
}

/* Marks what direct jumps and falling through lead to from the entry. */
static int mark_reachable(const struct function *function, instruction_list *list) {
    AUTO(vector) VECTOR(uint64_t) pending = {0};
    int r = vector_push(&pending, function->body.address);
    while (r == 0 && pending.count > 0) {
        size_t index = index_at(function, list, pending.items[--pending.count]);
        if (index == list->count || list->items[index].is_certain)
            continue;
        struct instruction *instruction = &list->items[index];
        instruction->is_certain = true;
        if (instruction->flow == FLOW_JUMP)
            r = vector_push(&pending, instruction->target);
        if (r == 0 && (instruction->flow == FLOW_ON || instruction->flow == FLOW_CALL ||
                       instruction->condition != CONDITION_ALWAYS))
            r = vector_push(&pending, instruction->address + instruction->size);
    }
    return r;
}

int instructions_decode(const struct binary *binary, const struct function *function,
                        instruction_list *list) {
    struct decoding decoding = {.binary = binary, .function = function};
    list->count = 0;
    if (function->body.size == 0)
        return -EILSEQ;
    int r = decode_extent(&decoding, function->body, list)
                ?: decode_extent(&decoding, function->cold, list);
    if (r < 0)
        return r;
    /* What no jump leads to is taken for code only where a compiler has reason to leave such. */
    bool is_all_code = decoding.has_hidden_ways && !decoding.points_inside;
    VECTOR_EACH (instruction, list) {
        instruction->is_certain = is_all_code;
        if (instruction->flow == FLOW_JUMP && function_contains(function, instruction->target) &&
            index_at(function, list, instruction->target) == list->count)
            return -EILSEQ;
    }
    return mark_reachable(function, list);
}
