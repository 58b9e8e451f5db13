#include "services/trace/builds/command_diff.h"

#include "libs/base/cleanup.h"

struct row {
    const char *name;
    const char *output;
    const struct build_command *command;
};
typedef VECTOR(struct row) row_vector;

static int compare_rows(const void *left, const void *right) {
    const struct row *a = left;
    const struct row *b = right;
    return strcmp(a->name, b->name) ?: strcmp(a->output, b->output) ?: COMPARE(a->command, b->command);
}

static int list_rows(const struct run *run, row_vector *ret) {
    VECTOR_EACH (command, &run->commands)
        if (command->action != ACTION_QUERY &&
            vector_add(ret, run_text(run, command->name), run_text(run, command->output), command) <
                0)
            return -ENOMEM;
    vector_sort(ret, compare_rows);
    return 0;
}

static bool is_hit(const struct build_command *command) {
    return command && command->outcome == OUTCOME_HIT;
}

bool command_pair_has_lost_hit(const struct command_pair *pair) {
    return is_hit(pair->sides[0]) && pair->sides[1];
}

static int64_t slowdown_ns(const struct command_pair *pair) {
    return (int64_t)((pair->sides[1] ? pair->sides[1]->duration_ns : 0) -
                     (pair->sides[0] ? pair->sides[0]->duration_ns : 0));
}

static int compare_pairs(const void *left, const void *right) {
    const struct command_pair *a = left;
    const struct command_pair *b = right;
    return COMPARE(command_pair_has_lost_hit(b), command_pair_has_lost_hit(a))
               ?: COMPARE(slowdown_ns(b), slowdown_ns(a));
}

/* Takes the pairs out of the two sorted lists, and leaves the rest in them. */
static int take_pairs(row_vector *base, row_vector *later, bool by_output,
                      command_pair_vector *ret) {
    size_t i = 0, j = 0, base_kept = 0, later_kept = 0;
    while (i < base->count || j < later->count) {
        int order = i == base->count    ? 1
                    : j == later->count ? -1
                                        : strcmp(base->items[i].name, later->items[j].name)
                                              ?: by_output ? strcmp(base->items[i].output, later->items[j].output) : 0;
        if (order < 0) {
            base->items[base_kept++] = base->items[i++];
        } else if (order > 0) {
            later->items[later_kept++] = later->items[j++];
        } else {
            struct command_pair pair = {{base->items[i++].command, later->items[j++].command}};
            if (!(is_hit(pair.sides[0]) && is_hit(pair.sides[1])) && vector_push(ret, pair) < 0)
                return -ENOMEM;
        }
    }
    base->count = base_kept;
    later->count = later_kept;
    return 0;
}

int command_diff(const struct run *const runs[2], command_pair_vector *ret) {
    AUTO(vector) row_vector base = {0};
    AUTO(vector) row_vector later = {0};
    int r = list_rows(runs[0], &base) ?: list_rows(runs[1], &later)
                ?: take_pairs(&base, &later, true, ret) ?: take_pairs(&base, &later, false, ret);
    VECTOR_EACH (row, &base)
        r = r ?: vector_add(ret, {row->command, NULL});
    VECTOR_EACH (row, &later)
        r = r ?: vector_add(ret, {NULL, row->command});
    vector_sort(ret, compare_pairs);
    return r;
}
