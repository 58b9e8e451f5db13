#include "services/trace/queries/export.h"

#include <inttypes.h>

#include "libs/base/cleanup.h"
#include "services/trace/run/tree.h"

enum {
    PIECE_BYTES = 256 * 1024,
};

void exporter_cleanup(struct exporter *exporter) {
    buffer_cleanup(&exporter->text);
}

int exporter_flush(struct exporter *exporter, bool is_last) {
    struct buffer *text = &exporter->text;
    if (text->failed || (text->size < PIECE_BYTES && !is_last))
        return text->failed ? -ENOMEM : 0;
    int r = 0;
    for (struct cursor in = cursor_over(buffer_span(text)); in.rest.size > 0 && r == 0;)
        r = exporter->sink(
            exporter->context,
            cursor_take(&in, in.rest.size < 2 * PIECE_BYTES ? in.rest.size : PIECE_BYTES));
    text->size = 0;
    return r;
}

struct stack_walk {
    struct exporter *exporter;
    stack_visitor *visit;
    void *context;
    uint32_t functions[MAX_EXPORTED_DEPTH];
};

static int enter_stack(void *context, uint32_t index) {
    struct stack_walk *walk = context;
    const struct node *node = &walk->exporter->view->profile->nodes.items[index];
    bool is_deepest = node->depth == MAX_EXPORTED_DEPTH;
    uint64_t weight = is_deepest ? node->inclusive : node->self;
    walk->functions[node->depth - 1] = (uint32_t)node->function;
    int r = weight == 0 && node->count == 0
                ? 0
                : walk->visit(walk->context, walk->functions, node->depth, node->count, weight)
                      ?: exporter_flush(walk->exporter, false);
    return r < 0 ? r : !is_deepest;
}

int exporter_visit_stacks(struct exporter *exporter, stack_visitor *visit, void *context) {
    return tree_walk(exporter->view->profile, enter_stack, NULL,
                     &(struct stack_walk){exporter, visit, .context = context});
}

int exporter_visit_calls(struct exporter *exporter, const struct thread *thread,
                         call_visitor *visit, void *context) {
    const struct tracks *tracks = exporter->view->tracks;
    AUTO(vector) VECTOR(uint32_t) stack = {0};
    struct event events[BATCH_EVENTS];
    int r = 0;
    for (size_t b = 0; b < thread->block_count && r == 0; b++) {
        const struct block *block = &tracks->blocks[thread->first_block + b];
        r = tracks->load(tracks->context, block, events, exporter->err);
        for (size_t i = 0; i < block->count && r == 0; i++) {
            uint32_t function = event_function(events[i].code);
            enum event_kind kind = event_kind(events[i].code);
            if (kind == EVENT_ENTER && (r = vector_push(&stack, function)) == 0)
                visit(context, kind, function, events[i].time);
            for (uint32_t left = ID_NONE;
                 kind == EVENT_EXIT && left != function && stack.count > 0 && r == 0;
                 r = exporter_flush(exporter, false))
                visit(context, kind, left = stack.items[--stack.count], events[i].time);
            r = r ?: exporter_flush(exporter, false);
        }
    }
    for (; stack.count > 0 && r == 0; r = exporter_flush(exporter, false))
        visit(context, EVENT_EXIT, stack.items[--stack.count],
              exporter->view->summary->duration_ns);
    return r;
}

/* --- Folded stacks. */

static int fold(void *context, const uint32_t *functions, size_t depth, uint64_t count,
                uint64_t weight) {
    struct exporter *exporter = context;
    struct buffer *text = &exporter->text;
    for (size_t i = 0; i < depth && weight > 0; i++) {
        const char *name = run_symbol(exporter->view->run, functions[i]);
        size_t start = text->size;
        buffer_append(text, name, strlen(name));
        for (size_t at = start; at < text->size; at++)
            text->data[at] = text->data[at] == ';'  ? ':'
                             : text->data[at] < ' ' ? ' '
                                                    : text->data[at];
        if (i + 1 < depth)
            buffer_append(text, ";", 1);
        else
            buffer_printf(text, " %" PRIu64 "\n", view_ns(exporter->view, weight));
    }
    return 0;
}

int export_folded(struct exporter *exporter) {
    return exporter_visit_stacks(exporter, fold, exporter) ?: exporter_flush(exporter, true);
}
