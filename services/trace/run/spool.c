#include "services/trace/run/spool.h"

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "libs/base/file.h"

/* 146 years. Sums of times then stay clear of overflow. */
#define MAX_RUN_NS (UINT64_C(1) << 62)

enum {
    FIRST_CAPACITY = 16,
    /* Of all threads together. */
    MAX_PENDING_EVENTS = 4 << 20,
    WRITE_BYTES = 256 * 1024,
    MAX_BLOCK_WORDS = 1 + 3 * BATCH_EVENTS,
    MAX_SEARCHES = 1 << 16,
};

void spool_cleanup(struct spool *spool) {
    fd_cleanup(&spool->fd);
    VECTOR_EACH (thread, &spool->threads) {
        vector_cleanup(&thread->pending);
        vector_cleanup(&thread->blocks);
    }
    vector_cleanup(&spool->threads);
    buffer_cleanup(&spool->unwritten);
    vector_cleanup(&spool->blocks);
    vector_cleanup(&spool->clocks);
    vector_cleanup(&spool->searched);
}

static int write_out(struct spool *spool, struct error *err) {
    int r = fd_write_all(spool->fd, buffer_span(&spool->unwritten));
    spool->unwritten.size = 0;
    return r < 0 ? error_wrap(err, r, "write to the service's disk") : 0;
}

/* In the file, a block is words of 32 bits. The first says how many bits its codes have. Each event
 * has a word with its code, and above that the ticks since the last event; where those bits are all
 * set, two more words have the ticks. That is larger than a stored block, and many times quicker to
 * write and to read. */
static size_t encode(const struct event *events, size_t count, uint32_t *words) {
    uint32_t all_codes = 1;
    for (size_t i = 0; i < count; i++)
        all_codes |= events[i].code;
    uint32_t *next = words;
    uint32_t code_bits = *next++ = 32 - (uint32_t)__builtin_clz(all_codes);
    uint64_t escape = UINT32_MAX >> code_bits, last = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t step = events[i].time - MOVE_LEAVING(last, events[i].time);
        *next++ = events[i].code | (uint32_t)(step < escape ? step : escape) << code_bits;
        if (step >= escape)
            next = mempcpy(next, &step, sizeof(step));
    }
    return (size_t)(next - words) * sizeof(*words);
}

static void decode(const uint32_t *words, size_t count, struct event *ret) {
    uint32_t code_bits = *words++;
    uint64_t escape = UINT32_MAX >> code_bits, time = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t word = *words++;
        uint64_t step = word >> code_bits;
        if (step == escape) {
            memcpy(&step, words, sizeof(step));
            words += 2;
        }
        ret[i] = (struct event){time += step, .code = word & ((1U << code_bits) - 1)};
    }
}

static int flush_thread(struct spool *spool, struct spool_thread *thread, struct error *err) {
    size_t count = MOVE_LEAVING(thread->pending.count, 0);
    if (count == 0)
        return 0;
    struct event *events = thread->pending.items;
    for (size_t i = 0; thread->is_backwards && i < count / 2; i++)
        events[i] = MOVE_LEAVING(events[count - 1 - i], events[i]);
    uint32_t *room = buffer_reserve(&spool->unwritten, MAX_BLOCK_WORDS * sizeof(*room));
    size_t size = room ? encode(events, count, room) : 0;
    if (!room ||
        vector_add(&thread->blocks, events[0].time, events[count - 1].time, spool->size, size,
                   count, .earlier_count = thread->is_backwards ? ~spool->size : spool->size) < 0)
        return -ENOMEM;
    spool->size += size;
    spool->event_count += count;
    return (spool->unwritten.size += size) < WRITE_BYTES ? 0 : write_out(spool, err);
}

static int flush_all(struct spool *spool, struct error *err) {
    int r = 0;
    VECTOR_EACH (thread, &spool->threads) {
        r = r ?: flush_thread(spool, thread, err);
        vector_cleanup(&thread->pending);
    }
    spool->pending_capacity = 0;
    return r;
}

int spool_make_room(struct spool *spool, struct spool_thread *thread, struct error *err) {
    if (thread->pending.capacity == BATCH_EVENTS)
        return flush_thread(spool, thread, err);
    int r = spool->pending_capacity > MAX_PENDING_EVENTS ? flush_all(spool, err) : 0;
    size_t capacity = thread->pending.capacity * 2 ?: FIRST_CAPACITY;
    struct event *items = realloc(thread->pending.items, capacity * sizeof(*items));
    if (!items)
        return -ENOMEM;
    spool->pending_capacity += capacity - thread->pending.capacity;
    thread->pending.items = items;
    thread->pending.capacity = capacity;
    return r;
}

int spool_add_earlier(struct spool *spool, uint32_t thread_index, uint64_t ticks, uint32_t code,
                      struct error *err) {
    struct spool_thread *thread = &spool->threads.items[thread_index];
    bool is_late = MOVE_LEAVING(thread->is_backwards, true) && ticks > thread->last_ticks;
    spool->reordered_count += is_late;
    thread->last_ticks = is_late ? thread->last_ticks : ticks;
    return spool_add(spool, thread_index, thread->last_ticks, code, err);
}

int spool_break(struct spool *spool, uint32_t thread_index, struct error *err) {
    struct spool_thread *thread = &spool->threads.items[thread_index];
    thread->last_ticks = 0;
    int r = flush_thread(spool, thread, err);
    thread->is_backwards = false;
    return r;
}

static int read_block(struct spool *spool, const struct block *block, struct event *ret,
                      struct error *err) {
    uint32_t words[MAX_BLOCK_WORDS];
    int r = write_out(spool, err) ?: fd_read_at(spool->fd, block->offset, words, block->size);
    if (r != 0)
        return error_wrap(err, r, "read from the service's disk");
    decode(words, block->count, ret);
    return 0;
}

static bool is_among(const struct event *events, size_t count, uint64_t ticks, uint32_t code) {
    size_t at = COUNT_LEADING(i, count, events[i].time < ticks);
    while (at < count && events[at].time == ticks && events[at].code != code)
        at++;
    return at < count && events[at].time == ticks;
}

bool spool_has(struct spool *spool, uint32_t thread_index, uint64_t ticks, uint32_t code) {
    const struct spool_thread *thread = &spool->threads.items[thread_index];
    if (is_among(thread->pending.items, thread->pending.count, ticks, code))
        return true;
    const struct block *blocks = thread->blocks.items;
    for (size_t at = COUNT_LEADING(i, thread->blocks.count, blocks[i].last_ns < ticks);
         at < thread->blocks.count && blocks[at].first_ns <= ticks; at++) {
        if (spool->searched.count == 0 || spool->searched_offset != blocks[at].offset) {
            spool->searched.count = 0;
            if (spool->search_count == MAX_SEARCHES ||
                !vector_reserve(&spool->searched, BATCH_EVENTS) ||
                read_block(spool, &blocks[at], spool->searched.items, NULL) < 0)
                return false;
            spool->search_count++;
            spool->searched.count = blocks[at].count;
            spool->searched_offset = blocks[at].offset;
        }
        if (is_among(spool->searched.items, spool->searched.count, ticks, code))
            return true;
    }
    return false;
}

/* --- From ticks to the run's time. */

static unsigned __int128 scale(uint64_t ticks, uint64_t ticks_per_second) {
    return (unsigned __int128)ticks * NS_PER_SECOND / ticks_per_second;
}

/* Counting from the clock's first event keeps a lone clock's times exact. */
static inline uint64_t to_ns(const struct spool_clock *clock, uint64_t ticks) {
    uint64_t since = ticks - clock->first_ticks;
    unsigned __int128 ns =
        clock->ticks_per_second == NS_PER_SECOND ? since : scale(since, clock->ticks_per_second);
    return ns + clock->first_ns < MAX_RUN_NS ? (uint64_t)ns + clock->first_ns : MAX_RUN_NS;
}

static struct spool_clock *find_clock(struct spool *spool, uint64_t ticks_per_second) {
    VECTOR_EACH (clock, &spool->clocks)
        if (clock->ticks_per_second == ticks_per_second)
            return clock;
    return vector_add(&spool->clocks, ticks_per_second, .first_ticks = UINT64_MAX) < 0
               ? NULL
               : vector_last(&spool->clocks);
}

/* Until the spool is closed, `earlier_count` orders the blocks that start at one time. */
static int compare_blocks(const void *left, const void *right) {
    const struct block *a = left;
    const struct block *b = right;
    return COMPARE(a->first_ns, b->first_ns) ?: COMPARE(a->earlier_count, b->earlier_count);
}

static int set_clocks(struct spool *spool) {
    unsigned __int128 origin = ~(unsigned __int128)0;
    VECTOR_EACH (thread, &spool->threads) {
        if (thread->blocks.count == 0)
            continue;
        vector_sort(&thread->blocks, compare_blocks);
        struct spool_clock *clock = find_clock(spool, thread->ticks_per_second);
        if (!clock)
            return -ENOMEM;
        uint64_t ticks = thread->blocks.items->first_ns;
        clock->first_ticks = ticks < clock->first_ticks ? ticks : clock->first_ticks;
        unsigned __int128 ns = scale(ticks, clock->ticks_per_second);
        origin = ns < origin ? ns : origin;
    }
    VECTOR_EACH (clock, &spool->clocks) {
        unsigned __int128 ns = scale(clock->first_ticks, clock->ticks_per_second) - origin;
        clock->first_ns = ns < MAX_RUN_NS ? (uint64_t)ns : MAX_RUN_NS;
    }
    return 0;
}

/* A closed spool's block has its clock in `start_node`. */
static int load(void *context, const struct block *block, struct event *ret, struct error *err) {
    struct spool *spool = context;
    const struct spool_clock clock = spool->clocks.items[block->start_node];
    uint64_t floor_ns = block->first_ns;
    int r = read_block(spool, block, ret, err);
    for (size_t i = 0, count = r < 0 ? 0 : block->count; i < count; i++) {
        uint64_t ns = to_ns(&clock, ret[i].time);
        ret[i].time = ns < floor_ns ? floor_ns : ns;
    }
    return r;
}

static int add_blocks(struct spool *spool, const struct spool_thread *thread) {
    const struct spool_clock *clock = find_clock(spool, thread->ticks_per_second);
    struct block previous = {0};
    int r = 0;
    VECTOR_EACH (block, &thread->blocks) {
        uint64_t first_ns = to_ns(clock, block->first_ns);
        uint64_t last_ns = to_ns(clock, block->last_ns);
        spool->reordered_count += first_ns < previous.last_ns;
        block->first_ns = first_ns < previous.last_ns ? previous.last_ns : first_ns;
        block->last_ns = last_ns < previous.last_ns ? previous.last_ns : last_ns;
        block->earlier_count = previous.earlier_count + previous.count;
        block->start_node = (uint64_t)(clock - spool->clocks.items);
        r = r ?: vector_push(&spool->blocks, previous = *block);
    }
    return r;
}

static int compare_threads(const void *left, const void *right, void *context) {
    const struct block *blocks = context;
    uint64_t a = ((const struct thread *)left)->first_block;
    uint64_t b = ((const struct thread *)right)->first_block;
    return COMPARE(blocks[a].first_ns, blocks[b].first_ns) ?: COMPARE(a, b);
}

int spool_close(struct spool *spool, struct thread *threads, struct tracks *ret,
                struct error *err) {
    int r = flush_all(spool, err) ?: set_clocks(spool);
    size_t count = 0;
    for (size_t i = 0; i < spool->threads.count && r == 0; i++) {
        struct spool_thread *thread = &spool->threads.items[i];
        if (thread->blocks.count == 0)
            continue;
        threads[i].first_block = spool->blocks.count;
        threads[i].block_count = thread->blocks.count;
        threads[count++] = threads[i];
        r = add_blocks(spool, thread);
        vector_cleanup(&thread->blocks);
    }
    if (r == 0 && count > 1)
        qsort_r(threads, count, sizeof(*threads), compare_threads, spool->blocks.items);
    *ret = (struct tracks){threads, count, spool->blocks.items, load, spool};
    return r;
}
