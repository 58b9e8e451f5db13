/* A library that allocates before the profiler's constructor has run, and whose dlsym allocates, as
 * that of an older C library does. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static void *volatile sink;
static char *kept;

void *dlsym(void *handle, const char *name) {
    free(calloc(1, 32));
    if (!kept && (kept = calloc(1, 8)))
        memcpy(kept, "intact", 7);
    void *(*real)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
    void *found = real(handle, name);
    sink = NULL;
    return found;
}

__attribute__((constructor)) void early_leak(void) {
    sink = malloc(4321);
    sink = NULL;
}

__attribute__((destructor)) void late_leak(void) {
    sink = malloc(1234);
    if (kept && (!(kept = realloc(kept, 100)) || strcmp(kept, "intact") != 0)) // NOLINT(*realloc*)
        abort();
}
