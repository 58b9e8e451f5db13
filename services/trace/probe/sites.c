#include "services/trace/probe/sites.h"

#include "libs/base/cleanup.h"
#include "services/trace/probe/instructions.h"

/* The first instruction that takes a probe will do, as long as every call gets there with the stack
 * pointer that it came with. Returns NULL if there is none. */
static const struct instruction *find_entry(const struct function *function,
                                            const instruction_list *code) {
    VECTOR_EACH (instruction, code) {
        if (!extent_contains(function->body, instruction->address))
            break;
        if (instruction->is_probeable)
            return instruction;
        if (instruction->flow != FLOW_ON || instruction->moves_stack)
            break;
    }
    return NULL;
}

static enum site_action action_of(const struct function *function, const struct instruction *entry,
                                  const struct instruction *instruction) {
    switch (instruction->flow) {
    case FLOW_RETURN:
        return SITE_LEAVES;
    case FLOW_INDIRECT:
        return SITE_MAY_LEAVE;
    case FLOW_JUMP:
        if (!function_contains(function, instruction->target))
            return SITE_LEAVES;
        return instruction->target >= function->body.address &&
                       instruction->target <= entry->address
                   ? SITE_RESTARTS
                   : SITE_STAYS;
    default:
        return SITE_STAYS;
    }
}

static bool is_leaf_loop(const struct function *function, const struct instruction *entry,
                         const instruction_list *code) {
    bool may_loop = false;
    VECTOR_EACH (instruction, code) {
        if (instruction->flow == FLOW_CALL)
            return false;
        may_loop |= instruction->flow == FLOW_SWITCH ||
                    action_of(function, entry, instruction) == SITE_RESTARTS;
    }
    return may_loop;
}

/* Returns -EILSEQ if the function cannot have all the probes that it needs. */
static int add_sites(struct plan *plan, const struct function *function,
                     const instruction_list *code) {
    const struct instruction *entry = find_entry(function, code);
    if (!entry)
        return -EILSEQ;
    bool is_leaf = is_leaf_loop(function, entry, code);
    VECTOR_EACH (instruction, code) {
        enum site_action action = action_of(function, entry, instruction);
        if (action == SITE_RESTARTS && is_leaf)
            action = SITE_STAYS;
        if (action == SITE_STAYS && instruction != entry)
            continue;
        if (!instruction->is_probeable || !instruction->is_certain)
            return -EILSEQ;
        if (vector_add(&plan->sites, *function, instruction->address, action,
                       instruction->condition, instruction->target_register,
                       .is_entry = instruction == entry, .is_leaf_loop = is_leaf) < 0)
            return -ENOMEM;
    }
    return 0;
}

int plan_make(struct plan *plan, const struct binary *binary, const struct flag_list *globs,
              struct error *err) {
    AUTO(vector) function_list functions = {0};
    AUTO(vector) instruction_list code = {0};
    int r = functions_find(binary, globs, &functions, err);
    if (r < 0)
        return r;
    VECTOR_EACH (function, &functions) {
        size_t site_count = plan->sites.count;
        r = instructions_decode(binary, function, &code) ?: add_sites(plan, function, &code);
        if (r == 0) {
            plan->function_count++;
        } else if (r == -EILSEQ) {
            plan->sites.count = site_count;
            plan->skipped_count++;
        } else {
            return r;
        }
    }
    return 0;
}

void plan_cleanup(struct plan *plan) {
    vector_cleanup(&plan->sites);
}

union cookie plan_cookie(const struct plan *plan, size_t site_index) {
    const struct site *site = &plan->sites.items[site_index];
    return (union cookie){
        .site = (uint32_t)site_index,
        .condition = site->condition,
        .target_register = site->target_register,
        .is_entry = site->is_entry,
        .is_exit = site->action == SITE_LEAVES || site->action == SITE_MAY_LEAVE,
    };
}
