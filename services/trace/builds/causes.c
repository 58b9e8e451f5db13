#include "services/trace/builds/causes.h"

#include "libs/base/cleanup.h"

static int compare_groups(const void *left, const void *right) {
    const struct cause_group *a = left;
    const struct cause_group *b = right;
    return COMPARE(b->duration_ns, a->duration_ns) ?: COMPARE(a->first, b->first);
}

int causes_rank(const struct run *run, cause_vector *ret) {
    AUTO(id_map) struct id_map indexes = {0};
    VECTOR_EACH (command, &run->commands) {
        if (!command_ran(command) || command->outcome == OUTCOME_UNFINISHED)
            continue;
        uint32_t *index = id_map_at(&indexes, command->cause_text);
        if (!index || (*index == ID_NONE && vector_add(ret, .first = command) < 0))
            return -ENOMEM;
        *index = *index == ID_NONE ? (uint32_t)ret->count - 1 : *index;
        ret->items[*index].count++;
        ret->items[*index].duration_ns += command->duration_ns;
    }
    vector_sort(ret, compare_groups);
    return 0;
}
