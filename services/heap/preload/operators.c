/* C++'s operators new and delete, under their mangled names.
 *
 * Those of a C++ library call malloc and free, where they are counted, so they are only jumped to.
 * An allocator's own go past malloc, and are counted here. An exception passes through these
 * functions, which therefore have nothing to undo. */
#include "services/heap/preload/operators.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "libs/base/cleanup.h"
#include "libs/preload/exec_calls.h"
#include "services/heap/preload/filter.h"
#include "services/heap/preload/libraries.h"
#include "services/heap/preload/sampler.h"
#include "services/heap/preload/tracker.h"

enum operator_flag {
    THROWS = 1 << 0,
    ALIGNS = 1 << 1,
};

#define NEW_OPERATORS(X)                          \
    X(_Znwm, THROWS)                              \
    X(_Znam, THROWS)                              \
    X(_ZnwmRKSt9nothrow_t, 0)                     \
    X(_ZnamRKSt9nothrow_t, 0)                     \
    X(_ZnwmSt11align_val_t, THROWS | ALIGNS)      \
    X(_ZnamSt11align_val_t, THROWS | ALIGNS)      \
    X(_ZnwmSt11align_val_tRKSt9nothrow_t, ALIGNS) \
    X(_ZnamSt11align_val_tRKSt9nothrow_t, ALIGNS)

#define DELETE_OPERATORS(X)                   \
    X(_ZdlPv, 0)                              \
    X(_ZdaPv, 0)                              \
    X(_ZdlPvm, 0)                             \
    X(_ZdaPvm, 0)                             \
    X(_ZdlPvRKSt9nothrow_t, 0)                \
    X(_ZdaPvRKSt9nothrow_t, 0)                \
    X(_ZdlPvSt11align_val_t, 0)               \
    X(_ZdaPvSt11align_val_t, 0)               \
    X(_ZdlPvmSt11align_val_t, 0)              \
    X(_ZdaPvmSt11align_val_t, 0)              \
    X(_ZdlPvSt11align_val_tRKSt9nothrow_t, 0) \
    X(_ZdaPvSt11align_val_tRKSt9nothrow_t, 0)

/* Each has up to three parameters, all in registers. One that has fewer ignores the rest. */
typedef void *new_operator(size_t size, size_t second, size_t third);
typedef void delete_operator(void *block, size_t second, size_t third);

struct operator_slot {
    void *forwarded; /* or else: */
    void *counted;   /* or else the program has none in its global scope */
    const char *name;
    unsigned traits;
};

#define X(name, traits) SLOT##name,
enum {
    NEW_OPERATORS(X) DELETE_OPERATORS(X) SLOT_COUNT
};
#undef X

#define X(name, traits) {NULL, NULL, #name, traits},
static struct operator_slot slots[SLOT_COUNT] = {NEW_OPERATORS(X) DELETE_OPERATORS(X)};
#undef X

/* The operators below, by names that no other library can take. */
#define X(name, traits) static new_operator own##name;
NEW_OPERATORS(X)
#undef X
#define X(name, traits) static delete_operator own##name;
DELETE_OPERATORS(X)
#undef X

static bool is_resolved;

/* In a program without C++, a plugin is to get the operators that it would get without this
 * library, which may be its own. The loader passes over a symbol that has no value. */
static void hide_operators(void) {
    Elf64_Sym *symbols[SLOT_COUNT];
    size_t count = 0;
    uintptr_t low = UINTPTR_MAX, high = 0;
#define X(name, traits) own##name,
    void *const own[] = {NEW_OPERATORS(X) DELETE_OPERATORS(X)};
#undef X
    for (size_t i = 0; i < SLOT_COUNT; i++) {
        if (!dladdr1(own[i], &(Dl_info){0}, (void **)&symbols[count], RTLD_DL_SYMENT) ||
            !symbols[count])
            continue;
        low = (uintptr_t)symbols[count] < low ? (uintptr_t)symbols[count] : low;
        high = (uintptr_t)symbols[count] > high ? (uintptr_t)symbols[count] : high;
        count++;
    }
    low -= low % (uintptr_t)getpagesize();
    size_t size = high + sizeof(Elf64_Sym) - low;
    if (count == 0 || mprotect((void *)low, size, PROT_READ | PROT_WRITE) < 0)
        return;
    while (count > 0)
        symbols[--count]->st_value = 0;
    mprotect((void *)low, size, PROT_READ);
}

void operators_resolve(void) {
    if (__atomic_load_n(&is_resolved, __ATOMIC_ACQUIRE))
        return;
    bool was_inside = MOVE_LEAVING(this_thread.is_inside, true);
    void *allocator = dlsym(RTLD_NEXT, "malloc");
    bool has_operators = dlsym(RTLD_NEXT, slots[0].name) != NULL;
    for (struct operator_slot *slot = slots; has_operators && slot < slots + SLOT_COUNT; slot++) {
        void *next = dlsym(RTLD_NEXT, slot->name);
        *(library_of(next) == library_of(allocator) ? &slot->counted : &slot->forwarded) = next;
    }
    if (!has_operators && !libraries_need_profiler())
        hide_operators();
    /* The second call frees the text that the first returned. */
    while (dlerror())
        continue;
    this_thread.is_inside = was_inside;
    __atomic_store_n(&is_resolved, true, __ATOMIC_RELEASE);
}

/* For a program that links this library and no C++ library, and for its plugins. Only a failure
 * needs the real operator, which calls the new-handler and throws. */
static void *new_by_malloc(const struct operator_slot *slot, size_t size, size_t second,
                           size_t third, void *caller) {
    void *block = NULL;
    if (!(slot->traits & ALIGNS) || second < sizeof(void *))
        block = malloc(size ?: 1);
    else if (posix_memalign(&block, second, size ?: 1) != 0)
        block = NULL;
    Dl_info home = {0};
    if (!block)
        dladdr(caller, &home);
    const char *libraries[] = {home.dli_fname ?: "", "libstdc++.so.6", "libc++.so.1"};
    for (size_t i = 0; !block && i < ARRAY_SIZE(libraries); i++) {
        void *handle = dlopen(libraries[i], RTLD_LAZY | RTLD_NOLOAD);
        new_operator *real = handle ? dlsym(handle, slot->name) : NULL;
        if (handle)
            dlclose(handle);
        if (real && library_of(real) != library_of(slots))
            return real(size, second, third);
    }
    if (!block && (slot->traits & THROWS))
        abort();
    return block;
}

static void *allocate(size_t size, size_t second, size_t third, const struct operator_slot *slot,
                      void *caller) {
    if (!slot->counted)
        operators_resolve();
    new_operator *next = slot->counted;
    if (!next)
        return slot->forwarded ? ((new_operator *)slot->forwarded)(size, second, third)
                               : new_by_malloc(slot, size, second, third, caller);
    size_t countdown = this_thread.countdown;
    if (size >= countdown && sampler_would_refuse(size)) {
        tracker_refuse(size);
        return next((size_t)PTRDIFF_MAX + 1, second, third);
    }
    uint32_t turn_count = this_thread.turn_count;
    void *block = next(size, second, third);
    bool is_counted = this_thread.countdown != countdown || this_thread.turn_count != turn_count;
    float probability = !block || is_counted || sampler_skips(size) ? 0 : sampler_decide(size);
    if (probability > 0)
        tracker_add(block, size, probability, NULL);
    return block;
}

static void release(void *block, size_t second, size_t third, const struct operator_slot *slot) {
    if (!slot->counted)
        operators_resolve();
    if (slot->counted && filter_may_hold(block))
        tracker_release(block);
    delete_operator *next = slot->counted ?: slot->forwarded;
    next ? next(block, second, third) : free(block);
}

#define X(name, traits)                                                          \
    EXPORT new_operator name __attribute__((alias("own" #name)));                \
    static void *own##name(size_t size, size_t second, size_t third) {           \
        new_operator *next = slots[SLOT##name].forwarded;                        \
        return next ? next(size, second, third)                                  \
                    : allocate(size, second, third, &slots[SLOT##name], CALLER); \
    }
NEW_OPERATORS(X)
#undef X

#define X(name, traits)                                                                        \
    EXPORT delete_operator name __attribute__((alias("own" #name)));                           \
    static void own##name(void *block, size_t second, size_t third) {                          \
        delete_operator *next = slots[SLOT##name].forwarded;                                   \
        next ? next(block, second, third) : release(block, second, third, &slots[SLOT##name]); \
    }
DELETE_OPERATORS(X)
#undef X
