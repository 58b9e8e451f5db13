#include "services/gpu/runtime/order.h"

#include <sys/param.h>

#include "libs/base/buffer.h"
#include "libs/base/vector.h"

#define NONE UINT32_MAX

enum {
    MAX_OVERLAPS = 1 << 23,
    MAX_NODES_SHOWN = 12,
};

/* The ends of all ranges cut the buffers into cells. One starts here, and runs to the next. */
struct cell {
    uintptr_t buffer;
    uint64_t start;
    uint32_t writer;
    uint32_t first_reader; /* since that write */
};

struct ordering {
    const struct order_node *nodes;
    uint32_t count;
    VECTOR(struct cell) cells;
    VECTOR(struct reader {
        uint32_t node;
        uint32_t next;
    })
    readers;
    /* Each node's predecessors, one node after another. */
    VECTOR(uint32_t) edges;
    struct vertex {
        uint32_t first_edge;
        uint32_t next_edge;     /* that the walk has yet to follow */
        uint32_t last_follower; /* plus one */
        uint32_t position;      /* among the sorted steps */
        uint32_t caller;        /* in the walk */
        enum {
            UNSEEN,
            OPEN,
            PLACED,
        } state;
    } * vertices;
    size_t overlap_count;
};

static void ordering_cleanup(struct ordering *ordering) {
    vector_cleanup(&ordering->cells);
    vector_cleanup(&ordering->readers);
    vector_cleanup(&ordering->edges);
    free(ordering->vertices);
}

static int compare_cells(const void *first, const void *second) {
    const struct cell *a = first, *b = second;
    return COMPARE(a->buffer, b->buffer) ?: COMPARE(a->start, b->start);
}

static int cut_cells(struct ordering *ordering) {
    for (const struct order_node *node = ordering->nodes; node < ordering->nodes + ordering->count;
         node++)
        for (const struct touch *t = node->touches; t < node->touches + node->touch_count; t++)
            if (vector_add(&ordering->cells, (uintptr_t)t->buffer, t->start, NONE, NONE) < 0 ||
                vector_add(&ordering->cells, (uintptr_t)t->buffer, t->end, NONE, NONE) < 0)
                return fail_for_memory();
    vector_sort(&ordering->cells, compare_cells);
    size_t kept = 0;
    VECTOR_EACH (cell, &ordering->cells)
        if (kept == 0 || compare_cells(cell, &ordering->cells.items[kept - 1]) != 0)
            ordering->cells.items[kept++] = *cell;
    ordering->cells.count = kept;
    return 0;
}

static int follow(struct ordering *ordering, uint32_t node, uint32_t earlier) {
    if (MOVE_LEAVING(ordering->vertices[earlier].last_follower, node + 1) == node + 1)
        return 0;
    return vector_push(&ordering->edges, earlier) < 0 ? fail_for_memory() : 0;
}

static int touch_cell(struct ordering *ordering, uint32_t node, struct cell *cell, bool writes) {
    if (++ordering->overlap_count > MAX_OVERLAPS)
        return fail(-EFBIG, "the nodes' ranges overlap in more than %d places: split the graph",
                    MAX_OVERLAPS);
    int r = cell->writer != NONE && cell->writer != node ? follow(ordering, node, cell->writer) : 0;
    if (!writes) {
        if (vector_add(&ordering->readers, node, cell->first_reader) < 0)
            return fail_for_memory();
        cell->first_reader = (uint32_t)ordering->readers.count - 1;
        return r;
    }
    const struct reader *readers = ordering->readers.items;
    for (uint32_t i = cell->first_reader; i != NONE && readers && r == 0; i = readers[i].next)
        r = readers[i].node != node ? follow(ordering, node, readers[i].node) : 0;
    cell->writer = node;
    cell->first_reader = NONE;
    return r;
}

static int find_edges(struct ordering *ordering, uint32_t index) {
    const struct order_node *node = &ordering->nodes[index];
    struct cell *cells = ordering->cells.items;
    int r = 0;
    for (size_t i = 0; i < node->after_count && r == 0; i++)
        r = follow(ordering, index, node->after[i]);
    for (const struct touch *t = node->touches; t < node->touches + node->touch_count && cells;
         t++) {
        struct cell first = {(uintptr_t)t->buffer, .start = t->start};
        size_t at = COUNT_LEADING(i, ordering->cells.count, compare_cells(&cells[i], &first) < 0);
        for (; cells[at].start < t->end && r == 0; at++)
            r = touch_cell(ordering, index, &cells[at], t->writes);
    }
    ordering->vertices[index + 1].first_edge = (uint32_t)ordering->edges.count;
    return r;
}

/* The walk has come from `first` to `last`, which follows `first`. */
static int explain_cycle(const struct ordering *ordering, uint32_t first, uint32_t last) {
    char storage[256];
    AUTO(buffer) struct buffer text = BUFFER_ON(storage);
    buffer_printf(&text, "%u", first);
    uint32_t node = last;
    for (int shown = 0; node != first && shown < MAX_NODES_SHOWN; shown++)
        buffer_printf(&text, " -> %u", MOVE_LEAVING(node, ordering->vertices[node].caller));
    return fail(-EINVAL, "these nodes make a cycle, each to run before the next: %s%s -> %u",
                (char *)text.data, node == first ? "" : " -> ...", first);
}

/* After its predecessors. */
static void place(const struct ordering *ordering, uint32_t node, struct step *steps) {
    struct step step = {node, .lane = ordering->nodes[node].lane};
    uint32_t start = ordering->vertices[node].first_edge;
    uint32_t end = ordering->vertices[node + 1].first_edge;
    for (uint32_t i = start; i < end; i++) {
        const struct step *earlier = &steps[ordering->edges.items[i]];
        step.stage = MAX(step.stage, earlier->stage + (earlier->lane != step.lane));
    }
    for (uint32_t i = start; i < end; i++) {
        const struct step *earlier = &steps[ordering->edges.items[i]];
        if (earlier->stage == step.stage)
            step.level = MAX(step.level, earlier->level + 1);
    }
    steps[node] = step;
}

/* Depth first, on a stack that runs through `caller`. */
static int walk(struct ordering *ordering, uint32_t root, struct step *steps) {
    struct vertex *vertices = ordering->vertices;
    vertices[root].caller = NONE;
    for (uint32_t node = root; node != NONE && vertices[node].state != PLACED;) {
        struct vertex *vertex = &vertices[node];
        if (MOVE_LEAVING(vertex->state, OPEN) == UNSEEN)
            vertex->next_edge = vertex->first_edge;
        if (vertex->next_edge == vertex[1].first_edge || !ordering->edges.items) {
            place(ordering, node, steps);
            vertex->state = PLACED;
            node = vertex->caller;
            continue;
        }
        uint32_t earlier = ordering->edges.items[vertex->next_edge++];
        if (vertices[earlier].state == OPEN)
            return explain_cycle(ordering, earlier, node);
        if (vertices[earlier].state == UNSEEN)
            vertices[earlier].caller = MOVE_LEAVING(node, earlier);
    }
    return 0;
}

static int compare_steps(const void *first, const void *second) {
    const struct step *a = first, *b = second;
    return COMPARE(a->stage, b->stage)
               ?: COMPARE(a->lane, b->lane)
               ?: COMPARE(a->level, b->level)
               ?: COMPARE(a->node, b->node);
}

static void sort_steps(struct ordering *ordering, struct step *steps) {
    qsort(steps, ordering->count, sizeof(*steps), compare_steps);
    for (uint32_t at = 0; at < ordering->count; at++) {
        struct vertex *vertex = &ordering->vertices[steps[at].node];
        vertex->position = at;
        for (uint32_t i = vertex->first_edge; i < vertex[1].first_edge && ordering->edges.items;
             i++) {
            uint32_t earlier = ordering->vertices[ordering->edges.items[i]].position;
            uint32_t *awaited = &steps[at].awaited[steps[earlier].lane];
            if (steps[earlier].lane != steps[at].lane)
                *awaited = MAX(*awaited, earlier + 1);
        }
    }
}

int order_steps(const struct order_node *nodes, size_t count, struct step *ret) {
    AUTO(ordering) struct ordering ordering = {nodes, .count = (uint32_t)count};
    ordering.vertices = calloc(count + 1, sizeof(*ordering.vertices));
    int r = ordering.vertices ? cut_cells(&ordering) : fail_for_memory();
    for (uint32_t i = 0; i < count && r == 0; i++)
        r = find_edges(&ordering, i);
    for (uint32_t i = 0; i < count && r == 0; i++)
        r = walk(&ordering, i, ret);
    if (r == 0)
        sort_steps(&ordering, ret);
    return r;
}
