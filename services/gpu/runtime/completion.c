/* A replay, from its submission on. */
#include "libs/base/clock.h"
#include "services/gpu/runtime/graph.h"

static int check_room(const struct kiln_gpu_graph *graph) {
    if (graph->taken_slot_count == graph->slot_count)
        return fail(-EBUSY, "all %u of the graph's slots are taken", graph->slot_count);
    if (graph->gpu->scheduler.replay_count == KILN_GPU_MAX_SUBMISSIONS)
        return fail(-EBUSY, "%d submissions have yet to end", KILN_GPU_MAX_SUBMISSIONS);
    return 0;
}

int kiln_gpu_submit(struct kiln_gpu_graph *graph, struct kiln_gpu_completion **ret) {
    struct kiln_gpu *gpu = graph->gpu;
    struct kiln_gpu_completion *completion = malloc(sizeof(*completion));
    if (!completion)
        return fail_for_memory();
    scheduler_lock(gpu);
    if (check_room(graph) < 0)
        scheduler_poll(gpu);
    int r = runtime_check(gpu) ?: check_room(graph);
    if (r == 0) {
        *completion = (struct kiln_gpu_completion){
            {.footprint = &graph->footprint, .graph = kiln_gpu_graph_retain(graph)},
            kiln_gpu_retain(gpu),
            ret ? 2 : 1};
        graph->taken_slot_count++;
        gpu->scheduler.replay_count++;
        counter_add(&gpu->books->stats.submissions, 1);
        scheduler_add(gpu, &completion->job);
    }
    scheduler_unlock(gpu);
    if (r < 0)
        free(completion);
    else if (ret)
        *ret = completion;
    return r;
}

int kiln_gpu_completion_wait(struct kiln_gpu_completion *completion, uint64_t timeout_ns) {
    struct kiln_gpu *gpu = completion->gpu;
    const struct job *job = &completion->job;
    int64_t deadline_ns = deadline_after(timeout_ns);
    scheduler_lock(gpu);
    if (timeout_ns == 0 && job->state < JOB_ENDING)
        scheduler_poll(gpu);
    while (job->state < JOB_ENDING && clock_monotonic_ns() < deadline_ns) {
        if (job->state == JOB_RUNNING)
            scheduler_await(gpu, job->end, deadline_ns);
        else
            scheduler_await_change(gpu, deadline_ns);
    }
    while (job->state == JOB_ENDING)
        scheduler_await_change(gpu, INT64_MAX);
    int r = job->state != JOB_ENDED ? fail(timeout_ns ? -ETIMEDOUT : -EBUSY, "it has yet to end")
            : job->is_cancelled     ? fail(-ECANCELED, "it was cancelled")
                                    : vulkan_check(job->result, "replay the graph");
    scheduler_unlock(gpu);
    return r;
}

int kiln_gpu_completion_poll(struct kiln_gpu_completion *completion) {
    return kiln_gpu_completion_wait(completion, 0);
}

bool kiln_gpu_completion_cancel(struct kiln_gpu_completion *completion) {
    scheduler_lock(completion->gpu);
    if (completion->job.state == JOB_WAITING)
        scheduler_cancel(completion->gpu, &completion->job);
    bool is_cancelled = completion->job.is_cancelled;
    scheduler_unlock(completion->gpu);
    return is_cancelled;
}

struct kiln_gpu_completion *kiln_gpu_completion_retain(struct kiln_gpu_completion *completion) {
    reference_take(&completion->reference_count);
    return completion;
}

void kiln_gpu_completion_release(struct kiln_gpu_completion *completion) {
    if (!completion || reference_drop(&completion->reference_count) > 0)
        return;
    kiln_gpu_release(completion->gpu);
    free(completion);
}
