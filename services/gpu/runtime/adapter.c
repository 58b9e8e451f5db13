#include "services/gpu/runtime/adapter.h"

#include <stdio.h>
#include <string.h>

#include "services/gpu/runtime/lanes.h"

enum {
    MAX_DEVICES = 64,
    MAX_EXTENSIONS = 1024,
};

/* The most capable first. */
static const struct {
    VkPhysicalDeviceType type;
    const char *name;
} kinds[] = {
    {VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, "discrete"},
    {VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU, "integrated"},
    {VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU, "virtual"},
    {VK_PHYSICAL_DEVICE_TYPE_CPU, "cpu"},
    {VK_PHYSICAL_DEVICE_TYPE_OTHER, "other"},
};

static const struct {
    VkExternalMemoryHandleTypeFlagBits type;
    const char *extension;
} sharings[KILN_GPU_SHARING_COUNT] = {
    [KILN_GPU_SHARING_DMA_BUF] = {VK_EXTERNAL_MEMORY_HANDLE_TYPE_DMA_BUF_BIT_EXT,
                                  VK_EXT_EXTERNAL_MEMORY_DMA_BUF_EXTENSION_NAME},
    [KILN_GPU_SHARING_OPAQUE_FD] = {VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT,
                                    VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME},
    [KILN_GPU_SHARING_HOST_MEMORY] = {VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT,
                                      VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME},
};

VkExternalMemoryHandleTypeFlagBits adapter_handle_type(enum kiln_gpu_sharing sharing) {
    return sharings[sharing].type;
}

/* The host reads uncached memory very slowly, and device memory that it can map is scarce. */
static int rate_memory(VkMemoryPropertyFlags flags, VkMemoryPropertyFlags required) {
    bool is_local = flags & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
    if (!(required & VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT))
        return 2 * is_local + !(flags & VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT);
    return 4 * !!(flags & VK_MEMORY_PROPERTY_HOST_CACHED_BIT) +
           2 * !!(flags & VK_MEMORY_PROPERTY_HOST_COHERENT_BIT) + !is_local;
}

int adapter_memory_type(const struct adapter *adapter, uint32_t type_bits,
                        VkMemoryPropertyFlags required) {
    const VkMemoryPropertyFlags plain =
        VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT | VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT |
        VK_MEMORY_PROPERTY_HOST_COHERENT_BIT | VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
    int best = -1;
    int best_rating = -1;
    for (uint32_t i = 0; i < adapter->memory.memoryTypeCount; i++) {
        VkMemoryPropertyFlags flags = adapter->memory.memoryTypes[i].propertyFlags;
        if ((type_bits >> i & 1) && (flags & required) == required && !(flags & ~plain) &&
            rate_memory(flags, required) > best_rating) {
            best = (int)i;
            best_rating = rate_memory(flags, required);
        }
    }
    return best;
}

static void describe_memory(struct vulkan *vk, struct adapter *adapter) {
    const VkPhysicalDeviceMemoryProperties *memory = &adapter->memory;
    vk->GetPhysicalDeviceMemoryProperties(adapter->physical, &adapter->memory);
    int local = adapter_memory_type(adapter, UINT32_MAX, 0);
    int host = adapter_memory_type(adapter, UINT32_MAX, VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT);
    if (local >= 0)
        adapter->info.memory_bytes = memory->memoryHeaps[memory->memoryTypes[local].heapIndex].size;
    if (host >= 0 &&
        !(memory->memoryTypes[host].propertyFlags & VK_MEMORY_PROPERTY_HOST_COHERENT_BIT))
        adapter->info.cache_atom_bytes = (uint32_t)adapter->limits.nonCoherentAtomSize;
}

static bool describe_queues(struct vulkan *vk, struct adapter *adapter) {
    const VkQueueFlags general = VK_QUEUE_GRAPHICS_BIT | VK_QUEUE_COMPUTE_BIT;
    const VkQueueFlags harmless = VK_QUEUE_SPARSE_BINDING_BIT | VK_QUEUE_PROTECTED_BIT;
    struct kiln_gpu_device *info = &adapter->info;
    VkQueueFamilyProperties families[KILN_GPU_MAX_QUEUE_FAMILIES];
    info->queue_family_count = ARRAY_SIZE(families);
    vk->GetPhysicalDeviceQueueFamilyProperties(adapter->physical, &info->queue_family_count,
                                               families);
    for (uint32_t i = 0; i < info->queue_family_count; i++) {
        VkQueueFlags flags = families[i].queueFlags;
        info->queue_families[i] = (struct kiln_gpu_queue_family){
            .queue_count = families[i].queueCount,
            .has_graphics = flags & VK_QUEUE_GRAPHICS_BIT,
            .has_compute = flags & VK_QUEUE_COMPUTE_BIT,
            /* Video engines claim it too, but are no copy engines. */
            .has_transfer = (flags & general) || (flags & ~harmless) == VK_QUEUE_TRANSFER_BIT,
            .has_timestamps = families[i].timestampValidBits > 0,
        };
    }
    if (!lanes_assign(info))
        return false;
    uint32_t seen = 0;
    for (int lane = 0; lane < KILN_GPU_LANE_COUNT; lane++) {
        uint32_t family = info->lanes[lane].family;
        /* Reading a timestamp from lavapipe waits until its queue is empty. */
        adapter->is_timed[lane] =
            info->queue_families[family].has_timestamps && strcmp(info->kind, "cpu") != 0;
        if (!(seen >> family & 1))
            adapter->families[adapter->family_count++] = family;
        seen |= 1U << family;
    }
    return true;
}

static bool can_share(struct vulkan *vk, const struct adapter *adapter,
                      enum kiln_gpu_sharing sharing) {
    VkPhysicalDeviceExternalBufferInfo buffer = {VK_TYPE(PHYSICAL_DEVICE_EXTERNAL_BUFFER_INFO),
                                                 .usage = BUFFER_USAGE,
                                                 .handleType = sharings[sharing].type};
    VkExternalBufferProperties properties = {VK_TYPE(EXTERNAL_BUFFER_PROPERTIES)};
    vk->GetPhysicalDeviceExternalBufferProperties(adapter->physical, &buffer, &properties);
    VkExternalMemoryFeatureFlags needed = VK_EXTERNAL_MEMORY_FEATURE_IMPORTABLE_BIT;
    if (sharing != KILN_GPU_SHARING_HOST_MEMORY)
        needed |= VK_EXTERNAL_MEMORY_FEATURE_EXPORTABLE_BIT;
    return (properties.externalMemoryProperties.externalMemoryFeatures & needed) == needed;
}

static void describe_sharing(struct vulkan *vk, struct adapter *adapter) {
    uint32_t count = MAX_EXTENSIONS;
    AUTO(memory) VkExtensionProperties *extensions = calloc(count, sizeof(*extensions));
    if (!extensions ||
        vk->EnumerateDeviceExtensionProperties(adapter->physical, NULL, &count, extensions) < 0)
        return;
    bool *supported = adapter->info.supports_sharing;
    for (int sharing = KILN_GPU_SHARING_BEST + 1; sharing < KILN_GPU_SHARING_COUNT; sharing++) {
        for (uint32_t i = 0; i < count; i++)
            if (strcmp(extensions[i].extensionName, sharings[sharing].extension) == 0)
                supported[sharing] = can_share(vk, adapter, sharing);
        supported[KILN_GPU_SHARING_BEST] |= supported[sharing];
    }
}

void adapter_format_uuid(const uint8_t *bytes, char *text) {
    for (unsigned i = 0; i < VK_UUID_SIZE; i++)
        text += sprintf(text, i >= 4 && i <= 10 && i % 2 == 0 ? "-%02x" : "%02x", bytes[i]);
}

/* What only a device of Vulkan 1.2 can be asked. */
static void describe_details(struct vulkan *vk, struct adapter *adapter) {
    struct kiln_gpu_device *info = &adapter->info;
    describe_sharing(vk, adapter);
    VkPhysicalDeviceExternalMemoryHostPropertiesEXT host = {
        VK_TYPE(PHYSICAL_DEVICE_EXTERNAL_MEMORY_HOST_PROPERTIES_EXT)};
    VkPhysicalDeviceVulkan12Properties second = {
        VK_TYPE(PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES),
        .pNext = info->supports_sharing[KILN_GPU_SHARING_HOST_MEMORY] ? &host : NULL};
    VkPhysicalDeviceVulkan11Properties first = {VK_TYPE(PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES),
                                                .pNext = &second};
    vk->GetPhysicalDeviceProperties2(
        adapter->physical,
        &(VkPhysicalDeviceProperties2){VK_TYPE(PHYSICAL_DEVICE_PROPERTIES_2), .pNext = &first});
    snprintf(info->driver, sizeof(info->driver), "%.100s %.150s", second.driverName,
             second.driverInfo);
    adapter_format_uuid(first.deviceUUID, info->uuid);
    adapter_format_uuid(first.driverUUID, info->driver_uuid);
    /* Some drivers name no limit, and sizes must have room to be rounded up. */
    info->max_buffer_bytes = first.maxMemoryAllocationSize < UINT64_C(1) << 48
                                 ? first.maxMemoryAllocationSize
                                 : UINT64_C(1) << 48;
    adapter->host_import_alignment = host.minImportedHostPointerAlignment;

    VkPhysicalDeviceFeatures2 features = {VK_TYPE(PHYSICAL_DEVICE_FEATURES_2)};
    vk->GetPhysicalDeviceFeatures2(adapter->physical, &features);
    adapter->features = (VkPhysicalDeviceFeatures){
        /* A shader that strays stays within the buffer that it was given. */
        .robustBufferAccess = VK_TRUE,
        .shaderFloat64 = features.features.shaderFloat64,
        .shaderInt64 = features.features.shaderInt64,
        .shaderInt16 = features.features.shaderInt16,
    };
}

/* Returns its rank among the kinds. */
static size_t describe(struct vulkan *vk, VkPhysicalDevice physical, uint32_t index,
                       struct adapter *adapter) {
    VkPhysicalDeviceProperties properties;
    vk->GetPhysicalDeviceProperties(physical, &properties);
    *adapter = (struct adapter){.physical = physical, .limits = properties.limits};
    struct kiln_gpu_device *info = &adapter->info;
    size_t rank = 0;
    while (rank + 1 < ARRAY_SIZE(kinds) && kinds[rank].type != properties.deviceType)
        rank++;
    info->index = index;
    snprintf(info->name, sizeof(info->name), "%s", properties.deviceName);
    snprintf(info->kind, sizeof(info->kind), "%s", kinds[rank].name);
    snprintf(info->api_version, sizeof(info->api_version), "%u.%u.%u",
             VK_API_VERSION_MAJOR(properties.apiVersion),
             VK_API_VERSION_MINOR(properties.apiVersion),
             VK_API_VERSION_PATCH(properties.apiVersion));
    info->max_binding_bytes = properties.limits.maxStorageBufferRange;
    info->binding_alignment_bytes = (uint32_t)properties.limits.minStorageBufferOffsetAlignment;
    describe_memory(vk, adapter);
    if (!describe_queues(vk, adapter))
        snprintf(info->problem, sizeof(info->problem), "it has no compute queue");
    if (properties.apiVersion < VK_API_VERSION_1_2)
        snprintf(info->problem, sizeof(info->problem), "its driver is older than Vulkan 1.2");
    else
        describe_details(vk, adapter);
    return rank;
}

/* Returns their number. */
static int enumerate(struct vulkan *vk, VkPhysicalDevice *ret) {
    uint32_t count = MAX_DEVICES;
    VkResult result = vk->EnumeratePhysicalDevices(vk->instance, &count, ret);
    if (result == VK_ERROR_INITIALIZATION_FAILED || (result == VK_SUCCESS && count == 0))
        return fail(-ENODEV, "no Vulkan device: none of the installed drivers found one");
    return vulkan_check(result, "list the Vulkan devices") ?: (int)count;
}

int kiln_gpu_list_devices(struct kiln_gpu_device *ret, size_t capacity) {
    AUTO(vulkan) struct vulkan vk = {0};
    VkPhysicalDevice devices[MAX_DEVICES] = {0};
    int count = vulkan_open(&vk) ?: enumerate(&vk, devices);
    if (count > 0 && (size_t)count > capacity)
        count = (int)capacity;
    for (int i = 0; i < count; i++) {
        struct adapter adapter;
        describe(&vk, devices[i], (uint32_t)i, &adapter);
        ret[i] = adapter.info;
    }
    return count;
}

static bool is_named(const struct kiln_gpu_device *info, const char *wanted) {
    /* Longer numbers are parts of names, such as 4090. */
    if (strlen(wanted) <= 2 && !wanted[strspn(wanted, "0123456789")])
        return strtoul(wanted, NULL, 10) == info->index;
    return strcasecmp(wanted, info->uuid) == 0 || strcasestr(info->name, wanted);
}

int adapter_choose(struct vulkan *vk, const char *wanted, struct adapter *ret) {
    VkPhysicalDevice devices[MAX_DEVICES] = {0};
    int count = enumerate(vk, devices);
    if (count < 0)
        return count;
    size_t best_rank = SIZE_MAX;
    for (int i = 0; i < count; i++) {
        struct adapter adapter;
        size_t rank = describe(vk, devices[i], (uint32_t)i, &adapter);
        rank += *adapter.info.problem ? ARRAY_SIZE(kinds) : 0;
        if (rank < best_rank && (!wanted || !*wanted || is_named(&adapter.info, wanted))) {
            best_rank = rank;
            *ret = adapter;
        }
    }
    if (best_rank == SIZE_MAX)
        return fail(-ENODEV, "no Vulkan device is called \"%s\"", wanted);
    if (*ret->info.problem)
        return fail(-ENODEV, "no Vulkan device is fit for use: %s: %s", ret->info.name,
                    ret->info.problem);
    return 0;
}

int adapter_create_device(const struct adapter *adapter, struct vulkan *vk) {
    static const float priorities[KILN_GPU_LANE_COUNT] = {1, 1, 1};
    VkDeviceQueueCreateInfo queues[KILN_GPU_LANE_COUNT];
    for (uint32_t i = 0; i < adapter->family_count; i++) {
        queues[i] = (VkDeviceQueueCreateInfo){VK_TYPE(DEVICE_QUEUE_CREATE_INFO),
                                              .queueFamilyIndex = adapter->families[i],
                                              .pQueuePriorities = priorities};
        for (int lane = 0; lane < KILN_GPU_LANE_COUNT; lane++) {
            struct kiln_gpu_queue queue = adapter->info.lanes[lane];
            if (queue.family == adapter->families[i] && queue.index >= queues[i].queueCount)
                queues[i].queueCount = queue.index + 1;
        }
    }
    const bool *supported = adapter->info.supports_sharing;
    const char *extensions[KILN_GPU_SHARING_COUNT];
    uint32_t extension_count = 0;
    for (int sharing = KILN_GPU_SHARING_BEST + 1; sharing < KILN_GPU_SHARING_COUNT; sharing++)
        /* The extension for dma-buf builds on that for opaque descriptors. */
        if (supported[sharing] ||
            (sharing == KILN_GPU_SHARING_OPAQUE_FD && supported[KILN_GPU_SHARING_DMA_BUF]))
            extensions[extension_count++] = sharings[sharing].extension;
    VkDeviceCreateInfo info = {
        VK_TYPE(DEVICE_CREATE_INFO),
        /* Every device of Vulkan 1.2 has both. */
        .pNext = &(VkPhysicalDeviceVulkan12Features){VK_TYPE(PHYSICAL_DEVICE_VULKAN_1_2_FEATURES),
                                                     .timelineSemaphore = VK_TRUE,
                                                     .hostQueryReset = VK_TRUE},
        .queueCreateInfoCount = adapter->family_count,
        .pQueueCreateInfos = queues,
        .enabledExtensionCount = extension_count,
        .ppEnabledExtensionNames = extensions,
        .pEnabledFeatures = &adapter->features,
    };
    return vulkan_create_device(vk, adapter->physical, &info);
}
