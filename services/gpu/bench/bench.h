/* The benchmarks. Each times Kiln and a peer by turns, and judges the median of their ratios. A
 * failure ends the program. */
#pragma once

#include "services/gpu/runtime/api.h"

#define LARGE_BYTES (UINT64_C(256) << 20)

/* `directory` is for sockets. Returns the exit status, which is 1 if a target is missed. */
int bench_main(const char *directory, unsigned round_count);

struct bench {
    struct kiln_gpu *gpu;
    const char *directory;
    unsigned round_count;
    unsigned missed_count;
    uint8_t *bytes; /* LARGE_BYTES of noise, in ordinary memory */
};

int must(int result);

struct contender {
    void (*run)(void *context);
    void *context;
};

struct comparison {
    double kiln_ns;
    double peer_ns;
    /* The peer's time over Kiln's, with bounds of 95% confidence. */
    double speedup;
    double low;
    double high;
};
/* A round runs each `repeat_count` times. */
struct comparison bench_compare(const struct bench *bench, struct contender kiln,
                                struct contender peer, unsigned repeat_count);
/* `target` is the least speedup, or 0 for none. */
void bench_report(struct bench *bench, const char *what, const char *peer,
                  struct comparison comparison, double target);

/* A contender's `run` for a graph. */
void replay(void *graph);

void bench_copies(struct bench *bench);
void bench_blobs(struct bench *bench);
/* Beside graphs that move LARGE_BYTES. */
void bench_cuda(struct bench *bench, struct kiln_gpu_graph *upload,
                struct kiln_gpu_graph *download);
