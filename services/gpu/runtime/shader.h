#pragma once

#include "services/gpu/runtime/runtime.h"
#include "services/gpu/runtime/spirv.h"

struct kiln_gpu_shader {
    struct kiln_gpu *gpu;
    uint32_t reference_count;
    struct spirv_interface interface;
    VkDescriptorSetLayout set_layout;
    VkPipelineLayout layout;
    VkPipeline pipeline;
};
