/* churn THREADS ROUNDS: each thread replaces blocks of 16 to 527 bytes at random among 1,024, and
 * does nothing else. Prints the nanoseconds that a free and a malloc take, and its peak in bytes.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "libs/base/clock.h"

enum {
    LIVE_BLOCKS = 1024,
    MAX_THREADS = 64,
};

static long round_count;

static void *churn(void *seed) {
    char *volatile blocks[LIVE_BLOCKS] = {0};
    uint64_t random = (uintptr_t)seed + 1;
    for (long i = 0; i < round_count; i++) {
        random = random * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
        size_t slot = (random >> 33) % LIVE_BLOCKS;
        free(blocks[slot]);
        char *block = malloc(16 + (random >> 55));
        if (!block)
            abort();
        *block = 1;
        blocks[slot] = block;
    }
    return NULL;
}

int main(int argc, char **argv) {
    long thread_count = argc == 3 ? strtol(argv[1], NULL, 10) : 0;
    if (thread_count < 1 || thread_count > MAX_THREADS)
        return 2;
    round_count = strtol(argv[2], NULL, 10);
    pthread_t threads[MAX_THREADS];
    int64_t mark = clock_monotonic_ns();
    for (long i = 1; i < thread_count; i++)
        if (pthread_create(&threads[i], NULL, churn, (void *)i) != 0)
            return 1;
    churn(NULL);
    for (long i = 1; i < thread_count; i++)
        pthread_join(threads[i], NULL);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%f %ld\n", (double)clock_lap_ns(&mark) / (double)round_count, usage.ru_maxrss * 1024);
    return 0;
}
