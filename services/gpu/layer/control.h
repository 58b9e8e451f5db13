/* A Vulkan layer for tests. It presents lavapipe as a discrete GPU, and makes any device stall,
 * fail or get lost on demand. A test steers it through a file that both map, which
 * LAYER_CONTROL_VARIABLE names; integration_tests/gpu_harness.py has the same layout. */
#pragma once

#include <stdint.h>

#define LAYER_NAME "VK_LAYER_KILN_test"
#define LAYER_CONTROL_VARIABLE "KILN_TEST_LAYER_CONTROL"

enum layer_feature {
    /* A family for everything, one for compute, and one with two queues for transfers. Their work
     * runs in any order that the semaphores allow. */
    LAYER_QUEUES = 1,
    /* Device memory cannot be mapped. The best host memory is not coherent: the device sees only
     * what is flushed, and the host only what is invalidated. New memory is full of rubbish. */
    LAYER_MEMORY = 2,
    LAYER_DMA_BUF = 4,
    /* No memory can be exported. */
    LAYER_NO_FDS = 8,
    /* dma-buf is offered, but its export fails. */
    LAYER_BROKEN_DMA_BUF = 16,
    /* A lost device signals every semaphore, and reports no error. */
    LAYER_SILENT_LOSS = 32,
};

enum {
    LAYER_FAMILY_GENERAL,
    LAYER_FAMILY_COMPUTE,
    LAYER_FAMILY_TRANSFER,
    LAYER_FAMILY_COUNT,
};

struct layer_control {
    uint32_t features;      /* set before an instance is made */
    uint32_t held_families; /* a bit for each whose queues stand still */
    uint32_t loss_count;    /* a change loses the devices that exist */
    uint32_t refuses_devices;
    uint32_t failing_submit;       /* 1 for the next, 2 for the one after it */
    uint32_t max_allocation_count; /* of those that exist; 0 for no limit */
    /* What the layer has seen. */
    uint32_t allocation_count; /* in the process that last changed it */
    uint32_t submit_counts[LAYER_FAMILY_COUNT];
    uint32_t overtaking_count;
    uint32_t waiting_count;
};
