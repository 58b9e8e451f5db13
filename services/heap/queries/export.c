#include "services/heap/queries/export.h"

#include <inttypes.h>

#include "libs/base/cleanup.h"
#include "libs/pprof/pprof.h"

int export_folded(const struct export *export) {
    const struct call_tree *tree = export->tree;
    AUTO(buffer) struct buffer line = {0};
    int r = 0;
    for (size_t i = 0; i < tree->stacks.count && r == 0; i++) {
        uint64_t bytes = tree->stacks.items[i].figures.amounts[export->measure].bytes;
        if (bytes == 0)
            continue;
        uint32_t path[MAX_TREE_DEPTH];
        line.size = 0;
        for (size_t depth = call_tree_path(tree, &tree->stacks.items[i], path); depth-- > 0;) {
            size_t at = line.size;
            for (call_tree_put_label(tree, path[depth], &line); at < line.size; at++)
                line.data[at] = line.data[at] == ';'  ? ':'
                                : line.data[at] < ' ' ? ' '
                                                      : line.data[at];
            buffer_append(&line, depth ? ";" : " ", 1);
        }
        buffer_printf(&line, "%" PRIu64 "\n", bytes);
        r = line.failed ? -ENOMEM : export->sink(export->context, buffer_span(&line));
    }
    return r;
}

/* The types have the names that pprof's flags know. A function's id is its frame plus 1. */
int export_pprof(const struct export *export) {
    static const struct {
        enum measure measure;
        const char *count;
        const char *bytes;
    } types[MEASURE_COUNT] = {
        {MEASURE_ALLOCATED, "alloc_objects", "alloc_space"},
        {MEASURE_RETAINED, "inuse_objects", "inuse_space"},
        {MEASURE_PEAK, "peak_objects", "peak_space"},
    };
    const struct call_tree *tree = export->tree;
    AUTO(pprof) struct pprof pprof = {export->sink, .context = export->context};
    pprof_start(&pprof, export->program, export->duration_ns);
    for (size_t i = 0; i < MEASURE_COUNT; i++) {
        pprof_add_type(&pprof, types[i].count, "count", false);
        pprof_add_type(&pprof, types[i].bytes, "bytes", types[i].measure == export->measure);
    }
    VECTOR_EACH (frame, &tree->frames)
        pprof_add_function(&pprof, (uint64_t)(frame - tree->frames.items) + 1,
                           call_tree_text(tree, frame->function), call_tree_text(tree, frame->file),
                           frame->line);
    for (size_t i = 0; i < tree->stacks.count && pprof.result == 0; i++) {
        const struct tree_stack *stack = &tree->stacks.items[i];
        uint32_t path[MAX_TREE_DEPTH];
        for (size_t at = 0, depth = call_tree_path(tree, stack, path); at < depth; at++)
            pprof_add_frame(&pprof, (uint64_t)path[at] + 1);
        uint64_t values[2 * MEASURE_COUNT];
        for (size_t type = 0; type < MEASURE_COUNT; type++) {
            values[2 * type] = whole_count(stack->figures.amounts[types[type].measure].count);
            values[2 * type + 1] = stack->figures.amounts[types[type].measure].bytes;
        }
        pprof_add_sample(&pprof, values, ARRAY_SIZE(values));
    }
    return pprof_finish(&pprof);
}
