/* Keeps the sanitizers' reports to our own code. Only sanitized programs have it. */
#include <dlfcn.h>

/* What a library still points to would be a leak of nobody's once the loader has unloaded it. */
__attribute__((constructor)) static void keep_loaded(void) {
    dlopen("libvulkan_lvp.so", RTLD_LAZY);
    dlopen("libVkLayer_khronos_validation.so", RTLD_LAZY);
}

const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void) {
    return "leak:libVkLayer_khronos_validation.so\n";
}

const char *__lsan_default_options(void);
const char *__lsan_default_options(void) {
    return "print_suppressions=0";
}

/* They synchronize in ways that it does not see. */
const char *__tsan_default_suppressions(void);
const char *__tsan_default_suppressions(void) {
    return "called_from_lib:libvulkan_lvp.so\n"
           "race:libLLVM\n"
           "called_from_lib:libVkLayer_khronos_validation.so\n";
}
