#include "services/gpu/bench/bench.h"

#include <math.h>
#include <stdio.h>

#include "libs/base/clock.h"
#include "libs/base/text.h"
#include "libs/base/vector.h"

int must(int result) {
    if (result >= 0)
        return result;
    fprintf(stderr, "bench: %s\n", kiln_gpu_error());
    exit(2);
}

void replay(void *graph) {
    AUTO(kiln_gpu_completion) struct kiln_gpu_completion *completion = NULL;
    must(kiln_gpu_submit(graph, &completion));
    must(kiln_gpu_completion_wait(completion, KILN_GPU_FOREVER));
}

static double time_runs(struct contender contender, unsigned count) {
    int64_t start_ns = clock_monotonic_ns();
    for (unsigned i = 0; i < count; i++)
        contender.run(contender.context);
    return (double)(clock_monotonic_ns() - start_ns) / count;
}

static int compare_numbers(const void *a, const void *b) {
    return COMPARE(*(const double *)a, *(const double *)b);
}

struct comparison bench_compare(const struct bench *bench, struct contender kiln,
                                struct contender peer, unsigned repeat_count) {
    size_t count = bench->round_count;
    AUTO(memory) double *ours = calloc(3 * count, sizeof(*ours));
    if (!ours)
        abort();
    double *theirs = ours + count, *ratios = theirs + count;
    time_runs(kiln, repeat_count);
    time_runs(peer, repeat_count);
    for (size_t i = 0; i < count; i++) {
        if (i % 2)
            theirs[i] = time_runs(peer, repeat_count);
        ours[i] = time_runs(kiln, repeat_count);
        if (i % 2 == 0)
            theirs[i] = time_runs(peer, repeat_count);
        ratios[i] = theirs[i] / ours[i];
    }
    for (size_t i = 0; i < 3; i++)
        qsort(ours + i * count, count, sizeof(*ours), compare_numbers);
    /* The ranks that hold the true median, whatever the distribution. */
    size_t margin = (size_t)fmax(0, round((double)count / 2 - 0.98 * sqrt((double)count)) - 1);
    return (struct comparison){ours[count / 2], theirs[count / 2], ratios[count / 2],
                               ratios[margin], ratios[count - 1 - margin]};
}

void bench_report(struct bench *bench, const char *what, const char *peer,
                  struct comparison comparison, double target) {
    bool is_missed = comparison.speedup < target;
    bench->missed_count += is_missed;
    printf("  %-6s %-34s %9s; %s %s: %.2fx as fast (%.2f to %.2f",
           is_missed ? "MISSED"
           : target  ? "met"
                     : "",
           what, quantity_of_ns((uint64_t)comparison.kiln_ns).text, peer,
           quantity_of_ns((uint64_t)comparison.peer_ns).text, comparison.speedup, comparison.low,
           comparison.high);
    if (target)
        printf("; target: %g", target);
    puts(")");
    fflush(stdout);
}

int bench_main(const char *directory, unsigned round_count) {
    AUTO(memory) uint64_t *noise = aligned_alloc(4096, LARGE_BYTES);
    if (!noise)
        abort();
    for (uint64_t i = 0; i < LARGE_BYTES / sizeof(*noise); i++)
        noise[i] = (i + 1) * UINT64_C(0x9e3779b97f4a7c15);
    struct bench bench = {NULL, directory, round_count, .bytes = (uint8_t *)noise};
    must(
        kiln_gpu_open(&(struct kiln_gpu_options){.device = getenv("KILN_GPU_DEVICE")}, &bench.gpu));
    const struct kiln_gpu_device *device = kiln_gpu_device_of(bench.gpu);
    printf("%s (%s), %s; medians of %u rounds\n", device->name, device->kind, device->driver,
           round_count);
    bench_copies(&bench);
    bench_blobs(&bench);
    kiln_gpu_close(bench.gpu);
    return bench.missed_count > 0;
}
