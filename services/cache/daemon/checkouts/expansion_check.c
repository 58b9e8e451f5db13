#include "services/cache/daemon/checkouts/expansion_check.h"

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "services/cache/tools/lookup.h"

/* --- Whether it is needed. */

/* Whether the source may have asked, by a root's path, if some file is there. */
static bool may_have_looked(const struct input_set *set, const struct result *result) {
    __auto_type is_sought_by_tool = ANY_TOOL(set->tools, relocation.is_sought_by_tool);
    for (const struct input *input = set->inputs; input < set->inputs + set->count; input++) {
        if (!(input->flags & INPUT_IS_VIA_ROOT))
            continue;
        if (is_sought_by_tool ? !is_sought_by_tool(set, input, result)
                              : input->kind != INPUT_DIRECTORY)
            return true;
    }
    return false;
}

bool expansion_is_needed(const struct path_review *review, const struct result *result) {
    const struct input_set *set = review->set;
    if ((!set->source && !ANY_TOOL(set->tools, compiles)) ||
        (set->roots.items[0].uses & ROOT_FLAGS_REFUSED))
        return false;
    FOR_EACH_RELOCATED(root, review->relocation->to) {
        if (root->uses & ROOT_RESOLVED)
            return true;
        if ((root->uses & ROOT_PROVEN) || root_is_name(root))
            continue;
        if (review->needs_expansion || (root->uses & (ROOT_IN_SOURCE_PATH | ROOT_IN_VARIABLE)) ||
            may_have_looked(set, result))
            return true;
    }
    return false;
}

/* --- The files that the two runs read. */

static int compare_paths(const void *a, const void *b) {
    return strcmp(((const struct input *)a)->path, ((const struct input *)b)->path);
}

/* `sorted` is by path, and so is no tree any more. */
static const struct input *find_file(const struct input_set *sorted, const struct input *like) {
    const struct input *found =
        bsearch(like, sorted->inputs, sorted->count, sizeof(*like), compare_paths);
    return found && found->kind == INPUT_FILE ? found : NULL;
}

static bool is_in_old_checkout(const struct relocation *relocation, const struct input *input) {
    FOR_EACH_RELOCATED(root, relocation->from) {
        const char *new = relocation->to.items[root - relocation->from.items].path;
        /* A work tree may lie inside its repository. */
        if (path_below(new, root->path) &&
            (path_below(input->path, new) || path_below(new, input->path)))
            continue;
        if (path_below(input->path, root->path) ||
            (!input_is_directory(input) && path_below(root->path, input->path)))
            return true;
    }
    return false;
}

static bool is_response_file(const struct input *input, struct span command) {
    for (struct cursor in = cursor_over(command); !cursor_is_done(&in) && !in.failed;) {
        struct span word = cursor_sized(&in);
        if (word.size > 1 && *(const char *)word.data == '@' &&
            !((const char *)word.data)[word.size - 1] &&
            strcmp(path_basename((const char *)word.data + 1), path_basename(input->path)) == 0)
            return true;
    }
    return false;
}

/* Of a file that the compile read, and the expansion did not. */
static bool has_known_role(const struct path_review *review, const struct input *input) {
    const struct input_set *set = review->set;
    if (file_is_precompiled_header(input->path))
        return false;
    FOR_EACH_TOOL(tool, set->tools) {
        /* A linker's scripts have been judged with the other inputs. */
        if (tool->links || (tool->relocation.is_harmless_outside_expansion &&
                            tool->relocation.is_harmless_outside_expansion(input->path)))
            return true;
    }
    return roots_index_above(&review->relocation->to, input->path) < 0 ||
           input == &set->inputs[set->source] || is_response_file(input, review->query->command) ||
           file_is_compiled(input->path);
}

static bool leaks_through_files(const struct path_review *review, struct input_set *seen,
                                bool is_trial) {
    const struct input_set *set = review->set;
    qsort(seen->inputs, seen->count, sizeof(*seen->inputs), compare_paths);
    for (const struct input *input = set->inputs; input < set->inputs + set->count; input++) {
        if (input->kind != INPUT_FILE)
            continue;
        const struct input *same = find_file(seen, input);
        if (same && !stamp_equal(&same->stamp, &input->stamp))
            return path_leak_found(review->cause, "", input->path, " is changing");
        /* A trial reads a precompiled header, but does not show what went into it. */
        if (same ? is_trial && file_is_precompiled_header(input->path)
                 : !has_known_role(review, input))
            return path_leak_found(review->cause, "its path could reach the output by way of ",
                                   input->path, "");
    }
    return false;
}

/* --- The proof. */

static bool leaks_in_observation(struct path_review *review, const struct input_set *seen) {
    FOR_EACH_TOOL(tool, review->set->tools) {
        if (tool->relocation.leaks_in_observation &&
            tool->relocation.leaks_in_observation(review, seen))
            return true;
    }
    for (const struct input *input = seen->inputs; input < seen->inputs + seen->count; input++)
        if (is_in_old_checkout(review->relocation, input))
            return path_leak_found(review->cause,
                                   "its source names a checkout by its path: ", input->path, "");
    return false;
}

/* A preprocessor that stops at an error has shown all that the failed compile got to see. */
static bool may_fail(const struct path_review *review, enum expansion_kind kind) {
    return review->has_failed && kind == EXPANSION_OF_MACROS &&
           ANY_TOOL(review->set->tools, relocation.expands_up_to_error);
}

/* Gives what it was observed to depend on. Returns NULL if it fails, or if that shows a leak. */
static const struct expansion *expand(struct expander *expander, enum expansion_kind kind,
                                      struct path_review *review, struct arena *arena,
                                      struct input_set *ret_seen) {
    const struct expansion *expansion = expander->expand(expander, kind);
    struct cursor in = cursor_over(expansion ? expansion->observation : (struct span){0});
    *ret_seen = (struct input_set){0};
    struct output outputs[MAX_OUTPUTS];
    struct result result = {0};
    input_set_decode(&in, arena, ret_seen);
    result_decode(&in, outputs, &result);
    if (in.failed || (result.exit_status && !may_fail(review, kind))) {
        if (review->cause->kind != CAUSE_OTHER_CHECKOUT)
            path_leak_found(review->cause, tools_explain_failed_expansion(kind), "", "");
        return NULL;
    }
    return leaks_in_observation(review, ret_seen) ? NULL : expansion;
}

bool expansion_proves_no_leak(struct expander *expander, struct path_review *review,
                              struct roots *roots) {
    AUTO(arena) struct arena arena = {0};
    struct input_set seen;
    const struct expansion *expansion =
        expand(expander, EXPANSION_OF_MACROS, review, &arena, &seen);
    enum expansion_kind needs = EXPANSION_OF_MACROS;
    if (!expansion || tools_leak_in_expansion(review, expansion->text, &needs))
        return false;
    bool is_trial = needs != EXPANSION_OF_MACROS;
    if (is_trial && !expand(expander, needs, review, &arena, &seen))
        return false;
    if (leaks_through_files(review, &seen, is_trial))
        return false;
    FOR_EACH_RELOCATED(root, review->relocation->to) {
        roots->items[root - review->relocation->to.items].uses |= ROOT_PROVEN;
    }
    return true;
}
