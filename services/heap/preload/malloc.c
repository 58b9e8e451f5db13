/* The malloc family, in front of the next library that has it. Each function's fast path is a test
 * and a jump. */
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "libs/preload/exec_calls.h"
#include "services/heap/preload/filter.h"
#include "services/heap/preload/sampler.h"
#include "services/heap/preload/startup.h"
#include "services/heap/preload/tracker.h"

#define SLOW __attribute__((noinline))

enum {
    BOOTSTRAP_BYTES = 16 * 1024,
    BOOTSTRAP_ALIGNMENT = 16,
};

static void resolve_and_free(void *block);

/* A thread's countdown starts at 0, so no fast path but that of `free` runs before these are set.
 */
static struct {
    void *(*malloc)(size_t);
    void (*free)(void *);
    void *(*calloc)(size_t, size_t);
    void *(*realloc)(void *, size_t);
    int (*posix_memalign)(void **, size_t, size_t);
    void *(*aligned_alloc)(size_t, size_t);
    void *(*memalign)(size_t, size_t);
    void *(*valloc)(size_t);
    void *(*pvalloc)(size_t);
} next = {.free = resolve_and_free};

/* --- Before the next allocator is known, dlsym may allocate. */

static _Alignas(BOOTSTRAP_ALIGNMENT) char bootstrap[BOOTSTRAP_BYTES];

static bool is_bootstrap(const void *block) {
    return (uintptr_t)block - (uintptr_t)bootstrap < sizeof(bootstrap);
}

/* Zeros that are never used again. The filter leads their `free` to the slow path. */
static void *bootstrap_allocate(size_t size) {
    static size_t used;
    size_t room = (size / BOOTSTRAP_ALIGNMENT + 1) * BOOTSTRAP_ALIGNMENT;
    size_t end =
        size < sizeof(bootstrap) ? __atomic_add_fetch(&used, room, __ATOMIC_RELAXED) : SIZE_MAX;
    if (end > sizeof(bootstrap))
        return errno = ENOMEM, NULL;
    filter_change(bootstrap + end - room, 1);
    return bootstrap + end - room;
}

/* Returns false from inside itself. */
static bool resolve(void) {
    if (__atomic_load_n(&next.malloc, __ATOMIC_ACQUIRE) || this_thread.is_resolving)
        return !this_thread.is_resolving;
    this_thread.is_resolving = true;
    next.calloc = dlsym(RTLD_NEXT, "calloc");
    next.realloc = dlsym(RTLD_NEXT, "realloc");
    next.posix_memalign = dlsym(RTLD_NEXT, "posix_memalign");
    next.aligned_alloc = dlsym(RTLD_NEXT, "aligned_alloc");
    next.memalign = dlsym(RTLD_NEXT, "memalign");
    next.valloc = dlsym(RTLD_NEXT, "valloc");
    next.pvalloc = dlsym(RTLD_NEXT, "pvalloc");
    next.free = dlsym(RTLD_NEXT, "free");
    __atomic_store_n(&next.malloc, dlsym(RTLD_NEXT, "malloc"), __ATOMIC_RELEASE);
    this_thread.is_resolving = false;
    return true;
}

static void resolve_and_free(void *block) {
    if (resolve())
        next.free(block);
}

/* --- The slow paths. */

enum function {
    MALLOC,
    CALLOC,
    POSIX_MEMALIGN,
    ALIGNED_ALLOC,
    MEMALIGN,
    VALLOC,
    PVALLOC,
};

static SLOW void *call_posix_memalign(size_t alignment, size_t size) {
    void *block = NULL;
    errno = next.posix_memalign(&block, alignment, size);
    return block;
}

static void *call_next(enum function function, size_t alignment, size_t size) {
    switch (function) {
    case MALLOC:
        return next.malloc(size);
    case CALLOC:
        return next.calloc(1, size);
    case POSIX_MEMALIGN:
        return call_posix_memalign(alignment, size);
    case ALIGNED_ALLOC:
        return next.aligned_alloc(alignment, size);
    case MEMALIGN:
        return next.memalign(alignment, size);
    case VALLOC:
        return next.valloc(size);
    default:
        return next.pvalloc(size);
    }
}

static SLOW void *allocate_counted(size_t size, enum function function, size_t alignment) {
    float probability = sampler_decide(size);
    if (probability == SAMPLER_REFUSES)
        return tracker_refuse(size), errno = ENOMEM, NULL;
    bool was_allocating = this_thread.is_allocating;
    this_thread.is_allocating = true;
    void *block = call_next(function, alignment, size);
    this_thread.is_allocating = was_allocating;
    if (block && probability > 0)
        tracker_add(block, size, probability, NULL);
    return block;
}

static SLOW void *allocate(size_t size, enum function function, size_t alignment,
                           const void *caller) {
    if (!resolve())
        return alignment <= BOOTSTRAP_ALIGNMENT ? bootstrap_allocate(size) : (errno = ENOMEM, NULL);
    startup_try_early(caller);
    if (!startup.is_inert)
        return allocate_counted(size, function, alignment);
    /* By jumps, so that a leak checker finds no frame between its malloc and the program. */
    this_thread.countdown = SIZE_MAX;
    return call_next(function, alignment, size);
}

static SLOW void release(void *block) {
    if (is_bootstrap(block))
        return;
    /* First, since another thread may get the address at once. */
    tracker_release(block);
    next.free(block);
}

/* A block is sampled anew for its new size, which keeps the totals unbiased. */
static SLOW void *reallocate(void *block, size_t size, const void *caller) {
    if (!block || is_bootstrap(block)) {
        void *moved = allocate(size, MALLOC, 0, caller);
        size_t most = block ? (size_t)(bootstrap + sizeof(bootstrap) - (char *)block) : 0;
        return moved && block ? memmove(moved, block, size < most ? size : most) : moved;
    }
    resolve();
    float probability = sampler_decide(size);
    if (probability == SAMPLER_REFUSES)
        return tracker_refuse(size), errno = ENOMEM, NULL;
    struct block old;
    bool was_sampled = filter_may_hold(block) && tracker_take(block, &old);
    bool was_allocating = this_thread.is_allocating;
    this_thread.is_allocating = true;
    void *moved = next.realloc(block, size);
    this_thread.is_allocating = was_allocating;
    if (moved && probability > 0)
        tracker_add(moved, size, probability, was_sampled ? &old : NULL);
    else if (was_sampled && !moved && size > 0)
        tracker_put_back(&old);
    else if (was_sampled)
        tracker_count_free(&old, !moved);
    return moved;
}

/* --- The functions. Their parameters have the C library's names. */

EXPORT void *malloc(size_t size) {
    return sampler_skips(size) ? next.malloc(size) : allocate(size, MALLOC, 0, CALLER);
}

EXPORT void free(void *ptr) {
    filter_may_hold(ptr) ? release(ptr) : next.free(ptr);
}

EXPORT void *calloc(size_t nmemb, size_t size) {
    size_t total;
    if (__builtin_mul_overflow(nmemb, size, &total))
        return errno = ENOMEM, NULL;
    return sampler_skips(total) ? next.calloc(nmemb, size) : allocate(total, CALLOC, 0, CALLER);
}

EXPORT void *realloc(void *ptr, size_t size) {
    return !filter_may_hold(ptr) && sampler_skips(size) ? next.realloc(ptr, size)
                                                        : reallocate(ptr, size, CALLER);
}

EXPORT void *reallocarray(void *ptr, size_t nmemb, size_t size) {
    size_t total;
    return __builtin_mul_overflow(nmemb, size, &total) ? errno = ENOMEM, NULL : realloc(ptr, total);
}

EXPORT int posix_memalign(void **memptr, size_t alignment, size_t size) {
    if (sampler_skips(size))
        return next.posix_memalign(memptr, alignment, size);
    int saved = errno;
    errno = 0;
    void *block = allocate(size, POSIX_MEMALIGN, alignment, CALLER);
    int code = block ? 0 : errno;
    if (code == 0)
        *memptr = block;
    errno = saved;
    return code;
}

EXPORT void *aligned_alloc(size_t alignment, size_t size) {
    return sampler_skips(size) ? next.aligned_alloc(alignment, size)
                               : allocate(size, ALIGNED_ALLOC, alignment, CALLER);
}

EXPORT void *memalign(size_t alignment, size_t size) {
    return sampler_skips(size) ? next.memalign(alignment, size)
                               : allocate(size, MEMALIGN, alignment, CALLER);
}

EXPORT void *valloc(size_t size) {
    return sampler_skips(size) ? next.valloc(size) : allocate(size, VALLOC, 0, CALLER);
}

EXPORT void *pvalloc(size_t size) {
    return sampler_skips(size) ? next.pvalloc(size) : allocate(size, PVALLOC, 0, CALLER);
}
