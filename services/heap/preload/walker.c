#include "services/heap/preload/walker.h"

enum {
    PAGE_BITS = 12,
    MAX_STEPS = 2 * MAX_STACK_DEPTH,
};

/* Call frame information can be wrong, and a guess often is. After a guess, a page that was
 * readable once is not taken to be so still. */
static bool load(struct walker *walker, uint64_t address, bool has_guessed, uint64_t *ret) {
    uint64_t *page = &walker->readable_pages[(address >> PAGE_BITS) % PAGE_SLOTS];
    bool is_known = *page == (address >> PAGE_BITS) + 1 && !has_guessed;
    if (address % sizeof(*ret) != 0 || (!is_known && !memory_is_readable(address)))
        return false;
    *page = (address >> PAGE_BITS) + 1;
    *ret = *(const uint64_t *)address;
    return true;
}

struct rule_request {
    uint64_t ip;
    struct rule rule;
};

static void learn_rule(void *context) {
    struct rule_request *request = context;
    request->rule = stepper_learn(request->ip);
}

/* Leaves an ip of 0 at the end of the stack. */
static void take_step(void *context) {
    struct registers *registers = context;
    if (!stepper_step(registers))
        registers->ip = 0;
}

static bool step_by_libunwind(struct walker *walker, struct registers *registers) {
    side_stack_run(&walker->side_stack, take_step, registers);
    return registers->ip != 0;
}

/* Each frame has two slots, of which the first has the later to come. */
static struct rule find_rule(struct walker *walker, uint64_t frame, uint64_t ip, bool may_learn) {
    struct rule_slot *slots =
        &walker->rules[frame * UINT64_C(0x9e3779b97f4a7c15) >> (65 - RULE_SLOT_BITS) << 1];
    if (frame && (slots[0].frame == frame || slots[1].frame == frame))
        return slots[slots[0].frame != frame].rule;
    if (!may_learn)
        return (struct rule){.kind = RULE_OUTERMOST};
    struct rule_request request = {.ip = ip};
    side_stack_run(&walker->side_stack, learn_rule, &request);
    slots[1] = slots[0];
    slots[0] = (struct rule_slot){frame, request.rule};
    return slots[0].rule;
}

static bool follow(struct walker *walker, struct rule rule, bool has_guessed,
                   struct registers *registers) {
    uint64_t sp =
        (rule.kind == RULE_BY_SP ? registers->sp : registers->bp) + (uint64_t)rule.distance;
    if (sp <= registers->sp || !load(walker, sp - 8, has_guessed, &registers->ip) ||
        (rule.bp_offset &&
         !load(walker, sp + (uint64_t)rule.bp_offset, has_guessed, &registers->bp)))
        return false;
    registers->sp = sp;
    return registers->ip-- != 0;
}

void walker_walk(struct walker *walker, struct ledger *ledger, bool may_learn) {
    struct registers registers;
    __asm__ volatile("mov %%rbp, %2; mov %%rsp, %1; lea 0(%%rip), %0"
                     : "=a"(registers.ip), "=c"(registers.sp), "=d"(registers.bp));
    modules_forget_current(&walker->modules);
    const struct module *module = NULL;
    bool has_guessed = false;
    size_t depth = 0;
    for (size_t steps = 0; depth < MAX_STACK_DEPTH && steps < MAX_STEPS; steps++) {
        if (!module || !module_holds(module, registers.ip))
            module = modules_find(&walker->modules, ledger, registers.ip);
        uint64_t frame = module ? frame_of(module->number, registers.ip - module->base) : 0;
        if (!module || !module->is_own) {
            walker->addresses[depth] = registers.ip;
            walker->frames[depth++] = frame;
        }
        struct rule rule =
            module ? find_rule(walker, frame, registers.ip, may_learn) : GUESSED_RULE;
        has_guessed |= rule.kind == RULE_GUESSED;
        if (rule.kind == RULE_OUTERMOST ||
            !(rule.kind == RULE_INTRICATE ? may_learn && step_by_libunwind(walker, &registers)
                                          : follow(walker, rule, has_guessed, &registers)))
            break;
    }
    walker->depth = depth;
}
