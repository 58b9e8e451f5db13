/* Queues that stall, overtake each other and get lost. Submissions wait here, and a thread passes
 * each to the driver once its semaphores are signalled. It takes the latest of those that are
 * ready, which is the order most likely to show a missing wait. */
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#include "libs/base/lock.h"
#include "services/gpu/layer/layer.h"

#define PAUSE_NS INT64_C(50000)

enum {
    MAX_QUEUES = 4,
    MAX_WAITS = 4,
};

/* Of the shape that the runtime makes: one command buffer, and timeline semaphores. */
struct submission {
    struct submission *prev, *next;
    uint64_t number;
    VkCommandBuffer commands;
    uint32_t wait_count;
    VkSemaphore waits[MAX_WAITS];
    uint64_t wait_values[MAX_WAITS];
    VkPipelineStageFlags wait_stages[MAX_WAITS];
    VkSemaphore signal;
    uint64_t signal_value;
};

struct queue {
    void *loader_data;
    struct device *device;
    uint32_t family;
    uint32_t index;
    VkQueue real;
    struct submission *waiting;
};

struct device {
    struct device *next;
    VkDevice handle;
    uint32_t loss_count;
    struct queue queues[MAX_QUEUES];
    uint32_t queue_count;
    uint64_t submitted_count;
    uint64_t waiting_count;
    bool is_ending;
    pthread_t mover;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct device *devices;

static struct device *find_device(VkDevice handle) {
    HOLD(&lock);
    struct device *device;
    LL_SEARCH_SCALAR(devices, device, handle, handle);
    return device;
}

static bool is_lost(const struct device *device) {
    return device->loss_count != control->loss_count;
}

static VkResult loss_result(void) {
    return HAS(SILENT_LOSS) ? VK_SUCCESS : VK_ERROR_DEVICE_LOST;
}

void hook_GetPhysicalDeviceProperties(VkPhysicalDevice physical, VkPhysicalDeviceProperties *ret) {
    below.GetPhysicalDeviceProperties(physical, ret);
    ret->deviceType = HAS(QUEUES) ? VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU : ret->deviceType;
}

/* lavapipe uses its queue for this. */
VkResult hook_GetQueryPoolResults(VkDevice device, VkQueryPool pool, uint32_t first, uint32_t count,
                                  size_t size, void *ret, VkDeviceSize stride,
                                  VkQueryResultFlags flags) {
    HOLD(&lock);
    VkResult result =
        below.GetQueryPoolResults(device, pool, first, count, size, ret, stride, flags);
    /* A GPU has a clock of its own. */
    for (uint32_t i = 0; i < count && HAS(QUEUES); i++)
        ((uint64_t *)ret)[i] += UINT64_C(1) << 60;
    return result;
}

void hook_GetPhysicalDeviceQueueFamilyProperties(VkPhysicalDevice physical, uint32_t *count,
                                                 VkQueueFamilyProperties *ret) {
    static const VkQueueFamilyProperties families[LAYER_FAMILY_COUNT] = {
        {VK_QUEUE_GRAPHICS_BIT | VK_QUEUE_COMPUTE_BIT | VK_QUEUE_TRANSFER_BIT, 1, 64, {1, 1, 1}},
        {VK_QUEUE_COMPUTE_BIT | VK_QUEUE_TRANSFER_BIT, 1, 64, {1, 1, 1}},
        {VK_QUEUE_TRANSFER_BIT, 2, 0, {1, 1, 1}},
    };
    if (!HAS(QUEUES))
        return below.GetPhysicalDeviceQueueFamilyProperties(physical, count, ret);
    *count = !ret || *count > LAYER_FAMILY_COUNT ? LAYER_FAMILY_COUNT : *count;
    if (ret)
        memcpy(ret, families, *count * sizeof(*ret));
}

VkResult hook_CreateCommandPool(VkDevice device, const VkCommandPoolCreateInfo *info,
                                const VkAllocationCallbacks *allocator, VkCommandPool *ret) {
    VkCommandPoolCreateInfo real = *info;
    real.queueFamilyIndex = HAS(QUEUES) ? 0 : real.queueFamilyIndex;
    return below.CreateCommandPool(device, &real, allocator, ret);
}

void hook_GetDeviceQueue(VkDevice handle, uint32_t family, uint32_t index, VkQueue *ret) {
    struct device *device = find_device(handle);
    HOLD(&lock);
    struct queue *queue = device->queues;
    while (queue->device && (queue->family != family || queue->index != index))
        queue++;
    if (!queue->device) {
        *queue = (struct queue){*(void **)handle, device, family, .index = index};
        below.GetDeviceQueue(handle, HAS(QUEUES) ? 0 : family, HAS(QUEUES) ? 0 : index,
                             &queue->real);
        *(void **)queue->real = queue->loader_data;
        device->queue_count++;
    }
    *ret = (VkQueue)queue;
}

VkResult hook_QueueSubmit(VkQueue handle, uint32_t count, const VkSubmitInfo *info, VkFence fence) {
    struct queue *queue = (struct queue *)handle;
    const VkTimelineSemaphoreSubmitInfo *values = info->pNext;
    if (count != 1 || fence || info->commandBufferCount != 1 || info->signalSemaphoreCount != 1 ||
        info->waitSemaphoreCount > MAX_WAITS)
        abort();
    HOLD(&lock);
    if (is_lost(queue->device))
        return VK_ERROR_DEVICE_LOST;
    if (control->failing_submit && --control->failing_submit == 0)
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    struct submission *submission = malloc(sizeof(*submission));
    *submission = (struct submission){
        .number = queue->device->submitted_count++,
        .commands = *info->pCommandBuffers,
        .wait_count = info->waitSemaphoreCount,
        .signal = *info->pSignalSemaphores,
        .signal_value = *values->pSignalSemaphoreValues,
    };
    for (uint32_t i = 0; i < info->waitSemaphoreCount; i++) {
        submission->waits[i] = info->pWaitSemaphores[i];
        submission->wait_values[i] = values->pWaitSemaphoreValues[i];
        submission->wait_stages[i] = info->pWaitDstStageMask[i];
    }
    DL_APPEND(queue->waiting, submission);
    control->waiting_count = ++queue->device->waiting_count;
    if (queue->family < LAYER_FAMILY_COUNT)
        control->submit_counts[queue->family]++;
    pthread_cond_broadcast(&changed);
    return VK_SUCCESS;
}

static bool is_ready(const struct queue *queue) {
    const struct submission *first = queue->waiting;
    if (!first || is_lost(queue->device))
        return first;
    for (uint32_t i = 0; i < first->wait_count; i++) {
        uint64_t value = 0;
        below.GetSemaphoreCounterValue(queue->device->handle, first->waits[i], &value);
        if (value < first->wait_values[i])
            return false;
    }
    return !(control->held_families >> queue->family & 1);
}

static void pass_on(struct queue *queue) {
    struct submission *first = queue->waiting;
    VkTimelineSemaphoreSubmitInfo values = {VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                            .waitSemaphoreValueCount = first->wait_count,
                                            first->wait_values, 1, &first->signal_value};
    VkSubmitInfo info = {VK_STRUCTURE_TYPE_SUBMIT_INFO,
                         &values,
                         first->wait_count,
                         first->waits,
                         first->wait_stages,
                         1,
                         &first->commands,
                         1,
                         &first->signal};
    if (!is_lost(queue->device) && below.QueueSubmit(queue->real, 1, &info, NULL) != VK_SUCCESS)
        abort();
    DL_DELETE(queue->waiting, first);
    control->waiting_count = --queue->device->waiting_count;
    free(first);
}

static void *move(void *context) {
    struct device *device = context;
    HOLD(&lock);
    while (!device->is_ending) {
        if (device->waiting_count == 0) {
            pthread_cond_wait(&changed, &lock);
            continue;
        }
        /* Meanwhile more may come. */
        for (int64_t end = clock_monotonic_ns() + PAUSE_NS;
             condition_wait_until(&changed, &lock, end);)
            continue;
        struct queue *latest = NULL;
        bool overtakes = false;
        for (struct queue *q = device->queues; q < device->queues + device->queue_count; q++) {
            if (!is_ready(q))
                continue;
            overtakes = latest;
            latest = latest && latest->waiting->number > q->waiting->number ? latest : q;
        }
        control->overtaking_count += overtakes;
        if (latest)
            pass_on(latest);
        pthread_cond_broadcast(&changed);
    }
    return NULL;
}

VkResult hook_GetSemaphoreCounterValue(VkDevice handle, VkSemaphore semaphore, uint64_t *ret) {
    *ret = UINT64_MAX;
    return is_lost(find_device(handle)) ? loss_result()
                                        : below.GetSemaphoreCounterValue(handle, semaphore, ret);
}

VkResult hook_WaitSemaphores(VkDevice handle, const VkSemaphoreWaitInfo *info,
                             uint64_t timeout_ns) {
    const struct device *device = find_device(handle);
    for (uint64_t slice_ns;; timeout_ns -= slice_ns) {
        slice_ns = timeout_ns < NS_PER_MS ? timeout_ns : NS_PER_MS;
        VkResult result =
            is_lost(device) ? loss_result() : below.WaitSemaphores(handle, info, slice_ns);
        if (result != VK_TIMEOUT || slice_ns == timeout_ns)
            return result;
    }
}

VkResult hook_DeviceWaitIdle(VkDevice handle) {
    const struct device *device = find_device(handle);
    HOLD(&lock);
    while (device->waiting_count)
        pthread_cond_wait(&changed, &lock);
    VkResult result = below.DeviceWaitIdle(handle);
    return is_lost(device) ? VK_ERROR_DEVICE_LOST : result;
}

VkResult queues_add_device(VkDevice handle) {
    struct device *device = malloc(sizeof(*device));
    *device = (struct device){.handle = handle, .loss_count = control->loss_count};
    HOLD(&lock);
    LL_PREPEND(devices, device);
    return pthread_create(&device->mover, NULL, move, device) ? VK_ERROR_OUT_OF_HOST_MEMORY
                                                              : VK_SUCCESS;
}

void hook_DestroyDevice(VkDevice handle, const VkAllocationCallbacks *allocator) {
    struct device *device = find_device(handle);
    {
        HOLD(&lock);
        device->is_ending = true;
        LL_DELETE(devices, device);
        pthread_cond_broadcast(&changed);
    }
    pthread_join(device->mover, NULL);
    free(device);
    below.DestroyDevice(handle, allocator);
}
