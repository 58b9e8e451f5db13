#include "services/gpu/runtime/vulkan.h"

#include <dlfcn.h>

#define LOADER "libvulkan.so.1"

int vulkan_check(VkResult result, const char *what) {
    static const struct {
        VkResult result;
        int code;
        const char *text;
    } failures[] = {
        {VK_ERROR_OUT_OF_HOST_MEMORY, -ENOMEM, "the host is out of memory"},
        {VK_ERROR_OUT_OF_DEVICE_MEMORY, -ENOMEM, "the device is out of memory"},
        {VK_ERROR_MEMORY_MAP_FAILED, -ENOMEM, "the memory cannot be mapped"},
        {VK_ERROR_TOO_MANY_OBJECTS, -ENOMEM, "the driver has too many objects"},
        {VK_ERROR_DEVICE_LOST, -ENODEV, "the device is lost"},
        {VK_ERROR_INCOMPATIBLE_DRIVER, -ENODEV, "no Vulkan driver is installed"},
        {VK_ERROR_INITIALIZATION_FAILED, -ENODEV, "the driver cannot reach a device"},
        {VK_ERROR_INVALID_EXTERNAL_HANDLE, -EINVAL, "the driver does not take the descriptor"},
    };
    if (result >= VK_SUCCESS)
        return 0;
    for (size_t i = 0; i < ARRAY_SIZE(failures); i++)
        if (failures[i].result == result)
            return fail(failures[i].code, "%s: %s", what, failures[i].text);
    return fail(-EIO, "%s: Vulkan's error %d", what, result);
}

static VkBool32 pass_message(VkDebugUtilsMessageSeverityFlagBitsEXT severity,
                             VkDebugUtilsMessageTypeFlagsEXT types,
                             const VkDebugUtilsMessengerCallbackDataEXT *message, void *context) {
    const struct vulkan *vk = context;
    vk->log(vk->log_context, message->pMessage);
    return VK_FALSE;
}

static int create_messenger(struct vulkan *vk) {
    VkDebugUtilsMessengerCreateInfoEXT info = {
        VK_TYPE(DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT),
        .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT |
                           VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
        .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT |
                       VK_DEBUG_UTILS_MESSAGE_TYPE_PERFORMANCE_BIT_EXT,
        .pfnUserCallback = pass_message,
        .pUserData = vk,
    };
    return vulkan_check(vk->CreateDebugUtilsMessengerEXT(vk->instance, &info, NULL, &vk->messenger),
                        "listen to Vulkan's layers");
}

int vulkan_open(struct vulkan *vk) {
    /* It stays loaded, since drivers leave threads and exit handlers behind. */
    void *loader = dlopen(LOADER, RTLD_NOW | RTLD_LOCAL);
    PFN_vkGetInstanceProcAddr find = loader ? dlsym(loader, "vkGetInstanceProcAddr") : NULL;
    if (!find)
        return fail(-ENODEV, "no Vulkan device: the loader is not installed (%s)", dlerror());

    VkInstanceCreateInfo info = {
        VK_TYPE(INSTANCE_CREATE_INFO),
        .pApplicationInfo = &(VkApplicationInfo){VK_TYPE(APPLICATION_INFO), .pEngineName = "Kiln",
                                                 .apiVersion = VK_API_VERSION_1_2},
        .enabledExtensionCount = vk->log != NULL,
        .ppEnabledExtensionNames = (const char *[]){VK_EXT_DEBUG_UTILS_EXTENSION_NAME},
    };
    PFN_vkCreateInstance create = (PFN_vkCreateInstance)find(NULL, "vkCreateInstance");
    VkInstance instance;
    int r = vulkan_check(create(&info, NULL, &instance), "no Vulkan device");
    if (r < 0)
        return r;
    vk->instance = instance;
#define LOAD(name) vk->name = (PFN_vk##name)find(instance, "vk" #name);
    VULKAN_INSTANCE_FUNCTIONS(LOAD)
#undef LOAD
    return vk->log ? create_messenger(vk) : 0;
}

int vulkan_create_device(struct vulkan *vk, VkPhysicalDevice physical,
                         const VkDeviceCreateInfo *info) {
    VkDevice device;
    int r = vulkan_check(vk->CreateDevice(physical, info, NULL, &device), "open the device");
    if (r < 0)
        return r;
    vk->device = device;
#define LOAD(name) vk->name = (PFN_vk##name)vk->GetDeviceProcAddr(device, "vk" #name);
    VULKAN_DEVICE_FUNCTIONS(LOAD)
    return 0;
}

void vulkan_cleanup(struct vulkan *vk) {
    if (vk->device)
        vk->DestroyDevice(MOVE(vk->device), NULL);
    if (vk->messenger)
        vk->DestroyDebugUtilsMessengerEXT(vk->instance, MOVE(vk->messenger), NULL);
    if (vk->instance)
        vk->DestroyInstance(MOVE(vk->instance), NULL);
}
