/* A program that links the profiler. It prints its profile's id, and then waits for a line. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "services/heap/include/kiln/heap.h"

#define require(condition) \
    ((condition) ? (void)0 : (fputs("not so: " #condition "\n", stderr), exit(99)))

static void *volatile sink;

__attribute__((noinline)) void linked_leak(size_t size) {
    sink = malloc(size);
    sink = NULL;
}

static void on_child(int number) {
    _exit(98);
}

int main(void) {
    struct kiln_heap_stats stats;
    signal(SIGCHLD, on_child);
    linked_leak(999);
    require(kiln_heap_get_stats(&stats) == -ESRCH && kiln_heap_dump("no") == -ESRCH);
    require(kiln_heap_configure(NULL) == -ESRCH && kiln_heap_start_runner(NULL) == -ESRCH);
    require(kiln_heap_start(&(struct kiln_heap_options){.dir = "/dev/null/x"}) == -ENOTDIR);
    require(kiln_heap_start(&(struct kiln_heap_options){.sample_bytes = 1}) == 0);
    require(kiln_heap_start(NULL) == -EALREADY);
    linked_leak(50000);
    require(kiln_heap_get_stats(&stats) == 0 && stats.retained_bytes == 50000 &&
            stats.peak_bytes == 50000);
    require(kiln_heap_dump("dump.folded") == 0 && kiln_heap_dump("dump.svg") == 0 &&
            kiln_heap_dump("dump") == 0);
    require(kiln_heap_dump("absent/dump") == -EIO);

    require(kiln_heap_configure(&(struct kiln_heap_options){1, .max_allocation_bytes = 100000}) ==
            0);
    require(!(sink = malloc(100001)));

    struct kiln_heap_runner_options runner = {1, .reporting_path = "/dev/null/x",
                                              .expand_frames = true, .gen_flamegraphs = true};
    require(kiln_heap_start_runner(&runner) == -ENOTDIR);
    runner.reporting_path = "deep/reports é";
    require(kiln_heap_start_runner(&runner) == 0);
    require(kiln_heap_start_runner(&runner) == -EALREADY);
    require(wait(NULL) < 0 && errno == ECHILD);
    puts(stats.profile_id);
    fflush(stdout);
    return getchar() != '\n';
}
