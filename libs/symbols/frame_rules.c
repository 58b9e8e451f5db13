#include "libs/symbols/frame_rules.h"

#include <dwarf.h>

enum {
    MAX_REMEMBERED = 8,
    /* Three instructions have an operand in their own byte. */
    OPERAND_BITS = 0x3f,
};

struct machine {
    const struct frame_entry *entry;
    uint64_t address;
    struct frame_rules rules;
    struct frame_rules initial;
    struct frame_rules remembered[MAX_REMEMBERED];
    size_t depth;
};

static uint64_t read_offset(const struct machine *machine, struct cursor *in, bool is_signed) {
    uint64_t count = is_signed ? (uint64_t)cursor_signed(in) : cursor_number(in);
    return count * (uint64_t)machine->entry->data_factor;
}

/* All that are not followed have one number. */
static uint32_t read_register(struct cursor *in) {
    uint64_t number = cursor_number(in);
    return number < REGISTER_COUNT ? (uint32_t)number : REGISTER_COUNT;
}

/* Each of these three returns whether the instruction is of its kind. */

static bool advance(struct machine *machine, uint8_t code, uint8_t operand, struct cursor *in) {
    const struct frame_entry *entry = machine->entry;
    if (code == DW_CFA_set_loc)
        machine->address = frame_section_address(entry->section, in, entry->encoding);
    else if (code == DW_CFA_advance_loc)
        machine->address += operand * entry->code_factor;
    else if (code >= DW_CFA_advance_loc1 && code <= DW_CFA_advance_loc4)
        machine->address +=
            cursor_fixed(in, 1U << (code - DW_CFA_advance_loc1)) * entry->code_factor;
    else if (code == DW_CFA_GNU_args_size)
        cursor_number(in);
    else
        return code == DW_CFA_nop;
    return true;
}

static bool set_frame(struct machine *machine, uint8_t code, struct cursor *in) {
    struct rule *rule = &machine->rules.frame_address;
    bool has_register =
        code == DW_CFA_def_cfa || code == DW_CFA_def_cfa_sf || code == DW_CFA_def_cfa_register;
    if (has_register) {
        rule->kind = RULE_IS_REGISTER;
        rule->source = read_register(in);
    }
    if (code == DW_CFA_def_cfa || code == DW_CFA_def_cfa_offset)
        rule->offset = cursor_number(in);
    else if (code == DW_CFA_def_cfa_sf || code == DW_CFA_def_cfa_offset_sf)
        rule->offset = read_offset(machine, in, true);
    else if (code == DW_CFA_def_cfa_expression) {
        rule->kind = RULE_IS_EXPRESSION;
        rule->expression = cursor_sized(in);
    } else if (code == DW_CFA_remember_state && machine->depth < MAX_REMEMBERED)
        machine->remembered[machine->depth++] = machine->rules;
    else if (code == DW_CFA_restore_state && machine->depth > 0)
        machine->rules = machine->remembered[--machine->depth];
    else
        return has_register;
    return true;
}

static bool set_register(struct machine *machine, uint8_t code, uint8_t operand,
                         struct cursor *in) {
    uint32_t target = code > OPERAND_BITS ? operand : read_register(in);
    struct rule rule = {RULE_NONE, .offset = 0};
    if (code == DW_CFA_offset || code == DW_CFA_offset_extended ||
        code == DW_CFA_offset_extended_sf)
        rule = (struct rule){RULE_AT_OFFSET,
                             .offset = read_offset(machine, in, code == DW_CFA_offset_extended_sf)};
    else if (code == DW_CFA_GNU_negative_offset_extended)
        rule = (struct rule){RULE_AT_OFFSET, .offset = -read_offset(machine, in, false)};
    else if (code == DW_CFA_val_offset || code == DW_CFA_val_offset_sf)
        rule = (struct rule){RULE_IS_OFFSET,
                             .offset = read_offset(machine, in, code == DW_CFA_val_offset_sf)};
    else if (code == DW_CFA_register)
        rule = (struct rule){RULE_IS_REGISTER, .source = read_register(in)};
    else if (code == DW_CFA_expression || code == DW_CFA_val_expression)
        rule = (struct rule){code == DW_CFA_expression ? RULE_AT_EXPRESSION : RULE_IS_EXPRESSION,
                             .expression = cursor_sized(in)};
    else if (code == DW_CFA_restore || code == DW_CFA_restore_extended)
        rule = target < REGISTER_COUNT ? machine->initial.registers[target] : rule;
    else if (code != DW_CFA_undefined && code != DW_CFA_same_value)
        return false;
    if (target < REGISTER_COUNT)
        machine->rules.registers[target] = rule;
    return true;
}

static bool run(struct machine *machine, struct span program, uint64_t address) {
    struct cursor in = cursor_over(program);
    while (in.rest.size > 0 && !in.failed && machine->address <= address) {
        uint8_t byte = (uint8_t)cursor_fixed(&in, 1);
        uint8_t operand = byte & OPERAND_BITS;
        uint8_t code = byte > OPERAND_BITS ? byte - operand : byte;
        if (!advance(machine, code, operand, &in) && !set_frame(machine, code, &in) &&
            !set_register(machine, code, operand, &in))
            return false;
    }
    return !in.failed;
}

bool frame_rules_at(const struct frame_entry *entry, uint64_t address, struct frame_rules *ret) {
    struct machine machine = {entry, .address = entry->start};
    if (!run(&machine, entry->common_program, address))
        return false;
    machine.initial = machine.rules;
    if (!run(&machine, entry->program, address) || machine.rules.frame_address.kind == RULE_NONE)
        return false;
    *ret = machine.rules;
    return true;
}
