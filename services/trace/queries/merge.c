#include "services/trace/queries/merge.h"

#include "libs/base/cleanup.h"

/* A thread's next event. Its block is loaded only when that is due. */
struct head {
    uint64_t time_ns;
    uint32_t thread;
    uint32_t position;
    const struct block *block;
    struct event *events;
    struct claim claim;
};

struct merge {
    const struct tracks *tracks;
    VECTOR(struct head) heap;
};

static void unload(struct head *head) {
    free(MOVE(head->events));
    claim_cleanup(&head->claim);
}

static void merge_cleanup(struct merge *merge) {
    VECTOR_EACH (head, &merge->heap)
        unload(head);
    vector_cleanup(&merge->heap);
}

static int compare_heads(const void *left, const void *right) {
    const struct head *a = left;
    const struct head *b = right;
    return COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->thread, b->thread);
}

static void sift_down(struct head *heap, size_t count) {
    for (size_t at = 0, child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && compare_heads(&heap[child + 1], &heap[child]) < 0;
        if (compare_heads(&heap[at], &heap[child]) < 0)
            break;
        heap[child] = MOVE_LEAVING(heap[at], heap[child]);
    }
}

static int load(const struct tracks *tracks, struct head *head, struct error *err) {
    size_t bytes = head->block->count * sizeof(*head->events);
    if (claim_add(&head->claim, bytes) < 0 || !(head->events = malloc(bytes))) {
        error_set(err, -ENOBUFS,
                  "too many threads run at once to merge them; see --max-buffer-size");
        return -ENOBUFS;
    }
    int r = tracks->load(tracks->context, head->block, head->events, err);
    head->time_ns = r < 0 ? 0 : head->events[head->position].time;
    return r;
}

static int add_head(struct merge *merge, uint32_t index, uint64_t skipped, struct quota *quota,
                    struct error *err) {
    const struct thread *thread = &merge->tracks->threads[index];
    const struct block *blocks = merge->tracks->blocks + thread->first_block;
    size_t done =
        COUNT_LEADING(i, thread->block_count, blocks[i].earlier_count + blocks[i].count <= skipped);
    if (done == thread->block_count)
        return 0;
    uint32_t position = (uint32_t)((skipped - blocks[done].earlier_count) % blocks[done].count);
    return vector_add(&merge->heap, blocks[done].first_ns, index, position, &blocks[done],
                      .claim.quota = quota)
               ?: position > 0 ? load(merge->tracks, vector_last(&merge->heap), err)
                               : 0;
}

static int start(struct merge *merge, uint64_t start_ns, uint64_t *seq_no, struct quota *quota,
                 struct error *err) {
    const struct tracks *tracks = merge->tracks;
    AUTO(memory) uint64_t *counts = calloc(tracks->thread_count + 1, sizeof(*counts));
    int r = counts ? tracks_split_at_time(tracks, start_ns, counts, err) : -ENOMEM;
    uint64_t earlier = 0;
    for (size_t i = 0; i < tracks->thread_count && r == 0; i++)
        earlier += counts[i];
    if (r == 0 && earlier < *seq_no)
        r = tracks_split_at_rank(tracks, *seq_no, counts, err);
    *seq_no = earlier > *seq_no ? earlier : *seq_no;
    for (uint32_t i = 0; i < tracks->thread_count && r == 0; i++)
        r = add_head(merge, i, counts[i], quota, err);
    vector_sort(&merge->heap, compare_heads);
    return r;
}

static void advance(struct merge *merge) {
    struct head *head = merge->heap.items;
    const struct thread *thread = &merge->tracks->threads[head->thread];
    if (++head->position < head->block->count) {
        head->time_ns = head->events[head->position].time;
    } else {
        unload(head);
        head->position = 0;
        if (++head->block < merge->tracks->blocks + thread->first_block + thread->block_count)
            head->time_ns = head->block->first_ns;
        else
            *head = merge->heap.items[--merge->heap.count];
    }
    sift_down(merge->heap.items, merge->heap.count);
}

int merge_events(const struct tracks *tracks, uint64_t start_ns, uint64_t start_seq_no,
                 struct quota *quota, merge_sink *sink, void *context, struct error *err) {
    AUTO(merge) struct merge merge = {.tracks = tracks};
    int r = start(&merge, start_ns, &start_seq_no, quota, err);
    for (uint64_t seq_no = start_seq_no; r == 0 && merge.heap.count > 0; seq_no++) {
        struct head *head = merge.heap.items;
        r = (head->events ? 0 : load(tracks, head, err))
                ?: sink(context, seq_no, head->thread, &head->events[head->position]);
        if (r == 0)
            advance(&merge);
    }
    return r < 0 ? r : 0;
}
