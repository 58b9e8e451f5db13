/* Events on their way in. They come in order for each thread only, and wait in a file until the
 * first and the last of all are known. */
#pragma once

#include "services/trace/run/tracks.h"

struct spool_thread {
    uint64_t ticks_per_second;
    uint64_t last_ticks;
    bool is_backwards;
    VECTOR(struct event) pending;
    VECTOR(struct block) blocks; /* their times are ticks until the spool is closed */
};

/* Set `fd` to an empty file, which it then owns, and leave the rest zero. */
struct spool {
    int fd;
    uint64_t event_count;
    uint64_t reordered_count; /* of events that were given their predecessor's time */
    VECTOR(struct spool_thread) threads;

    /* Private. */
    uint64_t size;
    size_t pending_capacity;
    struct buffer unwritten;
    VECTOR(struct block) blocks;
    VECTOR(struct spool_clock {
        uint64_t ticks_per_second;
        uint64_t first_ticks;
        uint64_t first_ns;
    })
    clocks;
    VECTOR(struct event) searched;
    uint64_t searched_offset;
    unsigned search_count;
};
void spool_cleanup(struct spool *spool);

int spool_make_room(struct spool *spool, struct spool_thread *thread, struct error *err);

static inline int spool_add(struct spool *spool, uint32_t thread_index, uint64_t ticks,
                            uint32_t code, struct error *err) {
    struct spool_thread *thread = &spool->threads.items[thread_index];
    if (thread->pending.count == thread->pending.capacity) {
        int r = spool_make_room(spool, thread, err);
        if (r < 0)
            return r;
    }
    spool->reordered_count += ticks < thread->last_ticks;
    thread->last_ticks = ticks < thread->last_ticks ? thread->last_ticks : ticks;
    struct event *event = &thread->pending.items[thread->pending.count++];
    event->time = thread->last_ticks;
    event->code = code;
    return 0;
}

/* For a thread whose events come from its last to its first. */
int spool_add_earlier(struct spool *spool, uint32_t thread_index, uint64_t ticks, uint32_t code,
                      struct error *err);

/* For a reader's inner loop: the place for so many more events, if any, which must be in order and
 * not before `last_ticks`. */
static inline struct event *spool_room(const struct spool_thread *thread, size_t *ret_count) {
    *ret_count = thread->pending.capacity - thread->pending.count;
    return *ret_count ? thread->pending.items + thread->pending.count : NULL;
}

static inline void spool_use_room(struct spool_thread *thread, size_t count) {
    thread->pending.count += count;
    if (count > 0)
        thread->last_ticks = vector_last(&thread->pending)->time;
}

/* The thread's next events may belong before its others, as in a ring of buffers; and
 * they may come in either direction. */
int spool_break(struct spool *spool, uint32_t thread_index, struct error *err);

/* Whether the thread has this very event. Says no once searching has become a burden. */
bool spool_has(struct spool *spool, uint32_t thread_index, uint64_t ticks, uint32_t code);

/* Gives the events in nanoseconds since the first. `threads` has a row for each of the spool's.
 * Those that have events get their blocks, and are sorted by their first; the others are removed.
 */
int spool_close(struct spool *spool, struct thread *threads, struct tracks *ret, struct error *err);
