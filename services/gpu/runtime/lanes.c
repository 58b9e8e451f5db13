#include "services/gpu/runtime/lanes.h"

/* 0 if it cannot serve. The less else a family does, the more likely it is an engine of its own. */
static int fitness(const struct kiln_gpu_queue_family *family, enum kiln_gpu_lane lane) {
    if (lane == KILN_GPU_LANE_COMPUTE ? !family->has_compute : !family->has_transfer)
        return 0;
    return family->has_graphics ? 1 : family->has_compute ? 2 : 3;
}

bool lanes_assign(struct kiln_gpu_device *device) {
    static const enum kiln_gpu_lane order[] = {KILN_GPU_LANE_COMPUTE, KILN_GPU_LANE_UPLOAD,
                                               KILN_GPU_LANE_DOWNLOAD};
    uint32_t taken_counts[KILN_GPU_MAX_QUEUE_FAMILIES] = {0};
    for (size_t i = 0; i < ARRAY_SIZE(order); i++) {
        struct kiln_gpu_queue *queue = &device->lanes[order[i]];
        int best = 0;
        for (uint32_t family = 0; family < device->queue_family_count; family++) {
            int fit = fitness(&device->queue_families[family], order[i]);
            if (fit > best && taken_counts[family] < device->queue_families[family].queue_count) {
                best = fit;
                *queue = (struct kiln_gpu_queue){family, taken_counts[family]};
            }
        }
        if (best > 0)
            taken_counts[queue->family]++;
        else if (i > 0)
            *queue = device->lanes[order[i - 1]];
        else
            return false;
    }
    return true;
}
