#include "services/gpu/runtime/failure.h"

#include <string.h>

struct error *failure_of_thread(void) {
    static __thread struct error failure;
    return &failure;
}

const char *kiln_gpu_error(void) {
    return failure_of_thread()->message;
}

int fail_with_errno(const char *what) {
    int code = negative_errno();
    return fail(code, "%s: %s", what, strerror(-code));
}

int check_zeros(const uint64_t *words, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (words[i])
            return fail(-EINVAL, "a reserved field is not zero");
    return 0;
}
