#include "services/gpu/validator.h"

#include <spirv-tools/libspirv.h>

#include "libs/base/cleanup.h"

enum {
    MAX_MODULE_BYTES = 1 << 20,
};

int validate_spirv(struct span module, struct error *err) {
    if (module.size > MAX_MODULE_BYTES)
        return error_set(err, -EFBIG, "a shader has 1 MiB at most");
    if (module.size == 0 || module.size % sizeof(uint32_t))
        return error_set(err, -EINVAL, "the shader is not a SPIR-V module");
    /* A copy is aligned. */
    AUTO(memory) uint32_t *words = malloc(module.size);
    if (!words)
        return -ENOMEM;
    memcpy(words, module.data, module.size);
    spv_context context = spvContextCreate(SPV_ENV_VULKAN_1_2);
    spv_diagnostic diagnostic = NULL;
    int r = 0;
    if (spvValidateBinary(context, words, module.size / sizeof(*words), &diagnostic) != SPV_SUCCESS)
        r = error_set(err, -EINVAL, "the shader is not valid SPIR-V for Vulkan 1.2: %s",
                      diagnostic ? diagnostic->error : "no cause is given");
    spvDiagnosticDestroy(diagnostic);
    spvContextDestroy(context);
    return r;
}
