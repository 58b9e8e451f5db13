#include "libs/base/parallel.h"

#include <pthread.h>
#include <stdatomic.h>

enum {
    MAX_THREADS = 64,
};

struct loop {
    size_t count;
    parallel_turn *turn;
    void *context;
    atomic_size_t next;
    atomic_int result;
    struct error *err; /* written by the thread that sets `result` */
};

static void *take_turns(void *argument) {
    struct loop *loop = argument;
    for (size_t index; loop->result == 0 && (index = loop->next++) < loop->count;) {
        struct error err;
        err.message[0] = '\0';
        int r = loop->turn(loop->context, index, &err);
        if (r < 0 && atomic_compare_exchange_strong(&loop->result, &(int){0}, r))
            error_set(loop->err, r, "%s", err.message);
    }
    return NULL;
}

int parallel_for(size_t count, unsigned thread_count, parallel_turn *turn, void *context,
                 struct error *err) {
    struct loop loop = {count, turn, context, .err = err};
    pthread_t threads[MAX_THREADS];
    size_t started = 0;
    while (started + 1 < count && started + 1 < thread_count && started < MAX_THREADS &&
           pthread_create(&threads[started], NULL, take_turns, &loop) == 0)
        started++;
    take_turns(&loop);
    while (started > 0)
        pthread_join(threads[--started], NULL);
    return loop.result;
}
