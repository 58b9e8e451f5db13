#include "services/heap/queries/call_tree.h"

#include "libs/base/checksum.h"
#include "libs/base/cleanup.h"
#include "libs/base/text.h"

void call_tree_cleanup(struct call_tree *tree) {
    string_table_cleanup(&tree->strings);
    vector_cleanup(&tree->frames);
    vector_cleanup(&tree->nodes);
    vector_cleanup(&tree->stacks);
    id_map_cleanup(&tree->frame_ids);
    id_map_cleanup(&tree->node_ids);
}

/* --- Adding. These return ID_NONE when out of memory. */

static uint32_t add_text(struct call_tree *tree, const char *text) {
    return string_table_add(&tree->strings, span_of_text(text));
}

/* Its module plays no part: that may have another name in the next build. */
static uint32_t intern_frame(struct call_tree *tree, struct tree_frame frame) {
    uint32_t identity[] = {frame.function, frame.file, frame.line, frame.is_inlined};
    uint64_t key;
    memcpy(&key, checksum_of((struct span){identity, sizeof(identity)}).bytes, sizeof(key));
    uint32_t *id = id_map_at(&tree->frame_ids, key);
    if (id && *id == ID_NONE && vector_push(&tree->frames, frame) == 0)
        *id = (uint32_t)tree->frames.count - 1;
    return id ? *id : ID_NONE;
}

static uint32_t intern_name(struct call_tree *tree, const char *name) {
    return intern_frame(tree, (struct tree_frame){.function = add_text(tree, name)});
}

static uint32_t translate(struct call_tree *tree, const struct stacks *stacks,
                          const struct named_frame *named, bool is_inlined) {
    struct tree_frame frame = {add_text(tree, stacks_text(stacks, named->function)),
                               .module = add_text(tree, stacks_text(stacks, named->module))};
    if (tree->expands_frames) {
        frame.file = add_text(tree, stacks_text(stacks, named->file));
        frame.line = (uint32_t)named->line;
        frame.is_inlined = is_inlined;
    }
    return intern_frame(tree, frame);
}

static uint32_t intern_node(struct call_tree *tree, uint32_t caller, uint32_t frame) {
    uint32_t *id = frame == ID_NONE ? NULL : id_map_at(&tree->node_ids, id_pair(caller, frame));
    if (id && *id == ID_NONE && vector_add(&tree->nodes, caller, frame, ID_NONE) == 0)
        *id = (uint32_t)tree->nodes.count - 1;
    return id ? *id : ID_NONE;
}

/* `known` has the tree's frame plus 1 for each of the process's that has been met. */
static size_t find_path(struct call_tree *tree, const struct stacks *stacks, uint64_t node,
                        uint32_t *known, uint32_t *ret) {
    size_t most = tree->depth && tree->depth < MAX_TREE_DEPTH ? tree->depth : MAX_TREE_DEPTH - 1;
    size_t depth = 0;
    for (; node && depth < most; node = stacks->nodes.items[node - 1].caller) {
        const struct location *location =
            &stacks->locations.items[stacks->nodes.items[node - 1].location];
        uint64_t last = location->first_frame + location->frame_count - 1;
        for (uint64_t i = tree->expands_frames ? location->first_frame : last;
             i <= last && depth < most; i++) {
            known[i] = known[i] ?: translate(tree, stacks, &stacks->frames.items[i], i < last) + 1;
            ret[depth++] = known[i] - 1;
        }
    }
    if (depth == 0)
        ret[depth++] = intern_name(tree, "[no stack]");
    return depth;
}

int call_tree_add(struct call_tree *tree, const struct stacks *stacks, const char *root,
                  bool is_base) {
    AUTO(memory) uint32_t *known = calloc(stacks->frames.count + 1, sizeof(*known));
    if (!known)
        return -ENOMEM;
    VECTOR_EACH (stack, &stacks->stacks) {
        if (stack->account != tree->account)
            continue;
        uint32_t path[MAX_TREE_DEPTH];
        size_t depth = find_path(tree, stacks, stack->node, known, path);
        if (root)
            path[depth++] = intern_name(tree, root);
        uint32_t node = ID_NONE;
        do
            node = intern_node(tree, node, path[--depth]);
        while (depth > 0 && node != ID_NONE);
        if (node == ID_NONE || !vector_reserve(&tree->stacks, 1))
            return -ENOMEM;
        uint32_t *index = &tree->nodes.items[node].stack;
        if (*index == ID_NONE)
            tree->stacks.items[ *index = (uint32_t)tree->stacks.count++] =
                (struct tree_stack){.node = node};
        struct tree_stack *sum = &tree->stacks.items[*index];
        figures_add(is_base ? &sum->base : &sum->figures, &stack->figures);
    }
    return tree->strings.bytes.failed ? -ENOMEM : 0;
}

/* --- Reading. */

size_t call_tree_path(const struct call_tree *tree, const struct tree_stack *stack,
                      uint32_t ret[MAX_TREE_DEPTH]) {
    size_t depth = 0;
    for (uint32_t node = stack->node; node != ID_NONE; node = tree->nodes.items[node].caller)
        ret[depth++] = tree->nodes.items[node].frame;
    return depth;
}

void call_tree_put_label(const struct call_tree *tree, uint32_t frame, struct buffer *out) {
    const struct tree_frame *named = &tree->frames.items[frame];
    buffer_printf(out, "%s", call_tree_text(tree, named->function));
    if (named->file)
        buffer_printf(out, " (%s:%u)", path_basename(call_tree_text(tree, named->file)),
                      named->line);
}

static int compare_amounts(const void *left, const void *right, void *context) {
    const struct tree_stack *a = left, *b = right;
    enum measure measure = *(const enum measure *)context;
    return COMPARE(b->figures.amounts[measure].bytes, a->figures.amounts[measure].bytes)
               ?: COMPARE(b->figures.amounts[MEASURE_ALLOCATED].bytes, a->figures.amounts[MEASURE_ALLOCATED].bytes)
                      ?: COMPARE(a->node, b->node);
}

static uint64_t change_of(const struct tree_stack *stack, enum measure measure) {
    uint64_t before = stack->base.amounts[measure].bytes,
             after = stack->figures.amounts[measure].bytes;
    return after > before ? after - before : before - after;
}

static int compare_changes(const void *left, const void *right, void *context) {
    enum measure measure = *(const enum measure *)context;
    return COMPARE(change_of(right, measure), change_of(left, measure))
               ?: compare_amounts(left, right, context);
}

static void sort(struct call_tree *tree, int (*compare)(const void *, const void *, void *),
                 enum measure measure) {
    if (tree->stacks.count > 1)
        qsort_r(tree->stacks.items, tree->stacks.count, sizeof(struct tree_stack), compare,
                &measure);
    VECTOR_EACH (stack, &tree->stacks)
        tree->nodes.items[stack->node].stack = (uint32_t)(stack - tree->stacks.items);
}

void call_tree_sort(struct call_tree *tree, enum measure measure) {
    sort(tree, compare_amounts, measure);
}

void call_tree_sort_by_change(struct call_tree *tree, enum measure measure) {
    sort(tree, compare_changes, measure);
}
