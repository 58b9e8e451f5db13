#include "services/gpu/runtime/shader.h"

static int check_interface(const struct adapter *adapter, const struct spirv_interface *interface) {
    const VkPhysicalDeviceLimits *limits = &adapter->limits;
    if ((interface->needs_float64 && !adapter->features.shaderFloat64) ||
        (interface->needs_int64 && !adapter->features.shaderInt64) ||
        (interface->needs_int16 && !adapter->features.shaderInt16))
        return fail(-ENOSYS, "the shader needs numbers of 16 or 64 bits that the device lacks");
    if (interface->binding_count > limits->maxPerStageDescriptorStorageBuffers)
        return fail(-EFBIG, "the shader has %u bindings, and the device takes %u",
                    interface->binding_count, limits->maxPerStageDescriptorStorageBuffers);
    if (interface->workgroup_bytes > limits->maxComputeSharedMemorySize)
        return fail(-EFBIG,
                    "the shader's shared variables exceed the device's %u bytes, or have a size "
                    "that is computed",
                    limits->maxComputeSharedMemorySize);
    const uint32_t *size = interface->group_size;
    for (int i = 0; i < 3; i++)
        if (size[i] > limits->maxComputeWorkGroupSize[i] ||
            (double)size[0] * size[1] * size[2] > limits->maxComputeWorkGroupInvocations)
            return fail(-EFBIG, "a work group of %u x %u x %u is too large for the device", size[0],
                        size[1], size[2]);
    return 0;
}

static VkResult create_layout(const struct vulkan *vk, struct kiln_gpu_shader *shader) {
    VkDescriptorSetLayoutBinding bindings[KILN_GPU_MAX_BINDINGS];
    for (uint32_t i = 0; i < shader->interface.binding_count; i++)
        bindings[i] = (VkDescriptorSetLayoutBinding){i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                                                     .stageFlags = VK_SHADER_STAGE_COMPUTE_BIT};
    VkDescriptorSetLayoutCreateInfo set = {VK_TYPE(DESCRIPTOR_SET_LAYOUT_CREATE_INFO),
                                           .bindingCount = shader->interface.binding_count,
                                           .pBindings = bindings};
    VkPipelineLayoutCreateInfo layout = {
        VK_TYPE(PIPELINE_LAYOUT_CREATE_INFO),
        .setLayoutCount = 1,
        .pSetLayouts = &shader->set_layout,
        .pushConstantRangeCount = 1,
        .pPushConstantRanges =
            &(VkPushConstantRange){VK_SHADER_STAGE_COMPUTE_BIT, 0, KILN_GPU_MAX_CONSTANT_BYTES},
    };
    return vk->CreateDescriptorSetLayout(vk->device, &set, NULL, &shader->set_layout)
               ?: vk->CreatePipelineLayout(vk->device, &layout, NULL, &shader->layout);
}

static VkResult create_pipeline(const struct vulkan *vk, struct kiln_gpu_shader *shader,
                                struct span spirv, const char *entry_point) {
    /* A copy is aligned. */
    AUTO(memory) uint32_t *words = malloc(spirv.size);
    if (!words)
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    VkShaderModuleCreateInfo source = {VK_TYPE(SHADER_MODULE_CREATE_INFO), .codeSize = spirv.size,
                                       .pCode = memcpy(words, spirv.data, spirv.size)};
    VkComputePipelineCreateInfo info = {
        VK_TYPE(COMPUTE_PIPELINE_CREATE_INFO),
        .stage = {VK_TYPE(PIPELINE_SHADER_STAGE_CREATE_INFO), .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .pName = entry_point},
        .layout = shader->layout,
    };
    VkResult result = vk->CreateShaderModule(vk->device, &source, NULL, &info.stage.module);
    if (result != VK_SUCCESS)
        return result;
    result = vk->CreateComputePipelines(vk->device, NULL, 1, &info, NULL, &shader->pipeline);
    vk->DestroyShaderModule(vk->device, info.stage.module, NULL);
    return result;
}

int kiln_gpu_shader_new(struct kiln_gpu *gpu, const void *spirv, size_t size,
                        const char *entry_point, struct kiln_gpu_shader **ret) {
    struct span module = {spirv, size};
    entry_point = entry_point && *entry_point ? entry_point : "main";
    struct spirv_interface interface = {0};
    int r = runtime_check(gpu) ?: spirv_read_interface(module, entry_point, &interface);
    if (r < 0 || (r = check_interface(&gpu->adapter, &interface)) < 0)
        return r;
    AUTO(kiln_gpu_shader) struct kiln_gpu_shader *shader = malloc(sizeof(*shader));
    if (!shader)
        return fail_for_memory();
    *shader = (struct kiln_gpu_shader){kiln_gpu_retain(gpu), 1, .interface = interface};
    r = runtime_result(gpu,
                       create_layout(&gpu->vk, shader)
                           ?: create_pipeline(&gpu->vk, shader, module, entry_point),
                       "compile the shader");
    if (r == 0)
        *ret = MOVE(shader);
    return r;
}

struct kiln_gpu_shader *kiln_gpu_shader_retain(struct kiln_gpu_shader *shader) {
    reference_take(&shader->reference_count);
    return shader;
}

void kiln_gpu_shader_release(struct kiln_gpu_shader *shader) {
    if (!shader || reference_drop(&shader->reference_count) > 0)
        return;
    const struct vulkan *vk = &shader->gpu->vk;
    vk->DestroyPipeline(vk->device, shader->pipeline, NULL);
    vk->DestroyPipelineLayout(vk->device, shader->layout, NULL);
    vk->DestroyDescriptorSetLayout(vk->device, shader->set_layout, NULL);
    kiln_gpu_release(shader->gpu);
    free(shader);
}
