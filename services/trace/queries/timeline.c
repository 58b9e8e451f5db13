#include "services/trace/queries/timeline.h"

#include "services/trace/run/sketch.h"

void timeline_cleanup(struct timeline *timeline) {
    vector_cleanup(&timeline->visible_nodes);
    vector_cleanup(&timeline->path);
    vector_cleanup(&timeline->stack);
}

static const node_vector *nodes_of(const struct timeline *timeline) {
    return &timeline->view->run->profiles.items->nodes;
}

/* Past the last step, and past the run's end: the end of time. */
static uint64_t middle_of(const struct timeline *timeline, uint64_t step) {
    unsigned __int128 length = timeline->end_ns - timeline->start_ns;
    uint64_t ns =
        timeline->start_ns + (uint64_t)(length * (2 * step + 1) / (2 * timeline->step_count));
    return step < timeline->step_count && ns < timeline->view->summary->duration_ns ? ns
                                                                                    : UINT64_MAX;
}

static void show(struct timeline *timeline) {
    size_t count = timeline->stack.count;
    timeline->shown_count = count < timeline->max_depth ? count : timeline->max_depth;
}

static int pop_to(struct timeline *timeline, size_t count, uint64_t time_ns) {
    int r = 0;
    while (timeline->shown_count > count && r == 0) {
        const struct timeline_frame *frame = &timeline->stack.items[--timeline->shown_count];
        struct timeline_call call = {frame->start_ns > timeline->start_ns ? frame->start_ns
                                                                          : timeline->start_ns,
                                     time_ns < timeline->end_ns ? time_ns : timeline->end_ns,
                                     (uint32_t)timeline->shown_count, frame->function};
        r = timeline->sink(timeline->context, &call);
    }
    timeline->stack.count = count;
    return r;
}

static int jump_to(struct timeline *timeline, uint64_t node, uint64_t time_ns) {
    const struct node *nodes = nodes_of(timeline)->items;
    size_t depth = nodes[node].depth;
    if (!vector_reserve(&timeline->path, depth))
        return -ENOMEM;
    uint32_t *path = timeline->path.items;
    for (size_t i = depth; i-- > 0; node = nodes[node].parent)
        path[i] = (uint32_t)nodes[node].function;
    size_t same = 0;
    while (same < depth && same < timeline->stack.count &&
           timeline->stack.items[same].function == path[same])
        same++;
    int r = pop_to(timeline, same, time_ns);
    for (; same < depth && r == 0; same++)
        r = vector_add(&timeline->stack, time_ns, path[same]);
    return r;
}

static int find_visible_nodes(struct timeline *timeline) {
    const node_vector *nodes = nodes_of(timeline);
    if (timeline->visible_nodes.count > 0)
        return 0;
    int r = vector_extend(&timeline->visible_nodes, nodes->count);
    uint32_t *visible = timeline->visible_nodes.items;
    for (uint32_t i = 1; i < nodes->count && r == 0; i++)
        visible[i] =
            nodes->items[i].depth > timeline->max_depth ? visible[nodes->items[i].parent] : i;
    return r;
}

static int jump_to_sketch(struct timeline *timeline, const struct block *block, uint64_t time_ns) {
    struct event piece = sketch_find(timeline->view->run, block, time_ns);
    bool is_deep = nodes_of(timeline)->items[piece.node].depth > timeline->max_depth;
    return (is_deep ? find_visible_nodes(timeline) : 0)
               ?: jump_to(timeline,
                          is_deep ? timeline->visible_nodes.items[piece.node] : piece.node,
                          piece.time);
}

static int apply(struct timeline *timeline, const struct event *event) {
    uint32_t function = event_function(event->code);
    if (event_kind(event->code) == EVENT_ENTER)
        return vector_add(&timeline->stack, event->time, function);
    size_t count = event_kind(event->code) == EVENT_EXIT ? timeline->stack.count : 0;
    while (count > 0 && timeline->stack.items[count - 1].function != function)
        count--;
    return count > 0 ? pop_to(timeline, count - 1, event->time) : 0;
}

/* Moves on to the first step whose middle is not before the block's last event. */
static int show_events(struct timeline *timeline, const struct block *block, uint64_t *step,
                       struct error *err) {
    const struct tracks *tracks = timeline->view->tracks;
    struct event events[BATCH_EVENTS];
    int r = tracks->load(tracks->context, block, events, err)
                ?: jump_to(timeline, block->start_node, block->first_ns);
    uint64_t middle_ns = middle_of(timeline, *step);
    for (size_t i = 0; i < block->count && r == 0; i++) {
        for (; middle_ns < events[i].time; middle_ns = middle_of(timeline, ++*step))
            show(timeline);
        r = apply(timeline, &events[i]);
    }
    return r;
}

/* Either way it covers many steps, so a timeline loads few. */
static bool is_worth_loading(const struct timeline *timeline, const struct block *block) {
    uint64_t step_ns = (timeline->end_ns - timeline->start_ns) / timeline->step_count;
    return block->sketch_resolution_ns > step_ns ||
           (block->count <= timeline->step_count &&
            block->last_ns - block->first_ns >= step_ns * block->count / 8);
}

/* What was shown last ends when the sketch of the range's end no longer has it. */
static int finish_thread(struct timeline *timeline, const struct thread *thread,
                         const struct block *blocks, const struct block *loaded) {
    size_t begun = COUNT_LEADING(i, thread->block_count, blocks[i].first_ns <= timeline->end_ns);
    int r = begun && &blocks[begun - 1] != loaded
                ? jump_to_sketch(timeline, &blocks[begun - 1], timeline->end_ns)
                : 0;
    return r ?: pop_to(timeline, 0, timeline->view->summary->duration_ns);
}

int timeline_add_thread(struct timeline *timeline, const struct thread *thread, struct error *err) {
    const struct block *blocks = timeline->view->run->blocks.items + thread->first_block;
    const struct block *loaded = NULL;
    int r = 0;
    for (uint64_t step = 0, time_ns;
         r == 0 && (time_ns = middle_of(timeline, step)) != UINT64_MAX;) {
        size_t begun = COUNT_LEADING(i, thread->block_count, blocks[i].first_ns <= time_ns);
        const struct block *block = begun ? &blocks[begun - 1] : NULL;
        if (block && block != loaded && is_worth_loading(timeline, block)) {
            r = show_events(timeline, loaded = block, &step, err);
            continue;
        }
        r = block && block != loaded ? jump_to_sketch(timeline, block, time_ns) : 0;
        show(timeline);
        /* Nothing changes before the next event. */
        uint64_t next_ns = block && time_ns < block->last_ns ? 0
                           : begun < thread->block_count     ? blocks[begun].first_ns
                                                             : UINT64_MAX;
        step += 1 + (next_ns ? COUNT_LEADING(i, timeline->step_count - step - 1,
                                             middle_of(timeline, step + 1 + i) < next_ns)
                             : 0);
    }
    return r ?: finish_thread(timeline, thread, blocks, loaded);
}
