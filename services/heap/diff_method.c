/* Diff. */
#include "libs/rpc/pager.h"
#include "services/heap/view.h"

enum {
    PAGE_BYTES = 1 << 20,
};

static uint64_t largest_mean(const struct view *view) {
    uint64_t mean = 1;
    VECTOR_EACH (process, &view->profile.processes)
        mean = (*process)->sample_bytes > mean ? (*process)->sample_bytes : mean;
    return mean;
}

static int send_changes(const struct call_tree *tree, enum measure measure, uint64_t mean,
                        uint32_t limit, struct pager *pager) {
    AUTO(arena) struct arena arena = {0};
    size_t bytes = 0;
    int r = 0;
    for (size_t i = 0; i < tree->stacks.count && i < (limit ?: SIZE_MAX) && r == 0; i++) {
        const struct tree_stack *stack = &tree->stacks.items[i];
        const struct amount *before = &stack->base.amounts[measure],
                            *after = &stack->figures.amounts[measure];
        if (before->bytes == after->bytes)
            break;
        HEAP(StackChange) row = HEAP_INIT(STACK_CHANGE);
        row.base_bytes = before->bytes;
        row.bytes = after->bytes;
        row.change_bytes = (int64_t)after->bytes - (int64_t)before->bytes;
        row.error_bytes = sampling_error(before->variance + after->variance, mean);
        r = view_make_frames(tree, stack, &arena, &row.frames, &row.n_frames, &bytes)
                ?: pager_add(pager, &row.base);
        if (r == 0 && bytes >= PAGE_BYTES) {
            r = pager_flush(pager);
            arena_cleanup(&arena);
            bytes = 0;
        }
    }
    return r ?: pager_flush(pager);
}

int handle_diff(struct rpc_call *call, const HEAP(DiffRequest) * request, struct error *err) {
    AUTO(view) struct view base = {0};
    AUTO(view) struct view view = {0};
    int r = view_open(call, request->base_profile_id, request->view, &base, err)
                ?: view_open(call, request->profile_id, request->view, &view, err);
    AUTO(call_tree)
    struct call_tree tree =
        view_new_tree(&view, request->is_of_mappings ? ACCOUNT_MAPPED : ACCOUNT_HEAP);
    if (r < 0 || (r = view_add_to_tree(&base, &tree, false, true, err)
                          ?: view_add_to_tree(&view, &tree, false, false, err)) < 0)
        return r;
    call_tree_sort_by_change(&tree, view.measure);
    struct amount before = {0}, after = {0};
    VECTOR_EACH (stack, &tree.stacks) {
        amount_add(&before, &stack->base.amounts[view.measure]);
        amount_add(&after, &stack->figures.amounts[view.measure]);
    }
    uint64_t means[] = {largest_mean(&base), largest_mean(&view)};
    uint64_t mean = request->is_of_mappings ? 1 : means[means[1] > means[0]];
    HEAP(DiffResponse) response = HEAP_INIT(DIFF_RESPONSE);
    response.base_profile = base.profile.summary;
    response.profile = view.profile.summary;
    response.base_bytes = before.bytes;
    response.bytes = after.bytes;
    response.error_bytes = sampling_error(before.variance + after.variance, mean);
    AUTO(pager) struct pager pager = {call, &response.base, .err = err};
    return send_changes(&tree, view.measure, mean, request->limit, &pager);
}
