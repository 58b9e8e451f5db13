/* churn THREADS ROUNDS [sprawl]
 *
 * Each thread replaces blocks of 16 to 527 bytes at random among 1,024, and does nothing else.
 * To sprawl, it keeps 32 GiB in all that it never touches, each block from a stack of its own: the
 * most that a profiler has to remember. It prints the nanoseconds of a round, and its peak in
 * bytes. */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>

#include "libs/base/clock.h"
#include "libs/base/file.h"

enum {
    LIVE_BLOCKS = 1024,
    MAX_THREADS = 64,
    SPRAWL_DEPTH = 40,
    SPRAWL_BLOCKS = 8192,
    SPRAWL_BYTES = 4 << 20,
};

static long thread_count, round_count;
static char *volatile sink;

static uint64_t next_random(uint64_t random) {
    return random * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
}

static void *churn(void *seed) {
    char *volatile blocks[LIVE_BLOCKS] = {0};
    uint64_t random = (uintptr_t)seed + 1;
    for (long i = 0; i < round_count; i++) {
        random = next_random(random);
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

static __attribute__((noinline)) char *descend(uint64_t path, int depth) {
    if (depth == 0)
        return sink = malloc(SPRAWL_BYTES);
    if (path % 2)
        return sink = descend(path / 2, depth - 1);
    char *block = descend(path / 2, depth - 1);
    sink = NULL;
    return block;
}

static void *sprawl(void *seed) {
    uint64_t random = (uintptr_t)seed + 1;
    for (long i = 0; i < round_count; i++) {
        char *block = descend((random = next_random(random)) >> 20, SPRAWL_DEPTH);
        if (i >= SPRAWL_BLOCKS / thread_count)
            free(block);
    }
    return NULL;
}

/* getrusage would give the parent's, if that was larger. */
static long peak_bytes(void) {
    struct buffer status = {0};
    if (file_read(AT_FDCWD, "/proc/self/status", 1 << 16, &status) < 0 ||
        buffer_sink(&status, (struct span){"", 1}) < 0)
        abort();
    return 1024 * strtol(strstr((char *)status.data, "VmHWM:") + strlen("VmHWM:"), NULL, 10);
}

int main(int argc, char **argv) {
    thread_count = argc >= 3 ? strtol(argv[1], NULL, 10) : 0;
    if (thread_count < 1 || thread_count > MAX_THREADS)
        return 2;
    round_count = strtol(argv[2], NULL, 10);
    void *(*work)(void *) = argc > 3 ? sprawl : churn;
    pthread_t threads[MAX_THREADS] = {0};
    int64_t mark = clock_monotonic_ns();
    for (long i = 1; i < thread_count; i++)
        if (pthread_create(&threads[i], NULL, work, (void *)i) != 0)
            return 1;
    work(NULL);
    for (long i = 1; i < thread_count; i++)
        pthread_join(threads[i], NULL);
    double round_ns = (double)clock_lap_ns(&mark) / (double)round_count;
    printf("churn: %f %ld\n", round_ns, peak_bytes());
    return 0;
}
