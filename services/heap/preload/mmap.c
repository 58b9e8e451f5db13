/* mmap and its kin. Every anonymous mapping is counted: the call costs more than its stack. */
#include <dlfcn.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libs/preload/exec_calls.h"
#include "services/heap/ledger_writer/regions.h"
#include "services/heap/preload/tracker.h"

/* An allocator maps memory as it starts, and must not be called back by dlsym then. */
static __typeof__(mmap) *next_mmap;
static __typeof__(munmap) *next_munmap;
static __typeof__(mremap) *next_mremap;

__attribute__((constructor)) static void resolve(void) {
    next_mmap = dlsym(RTLD_NEXT, "mmap");
    next_munmap = dlsym(RTLD_NEXT, "munmap");
    next_mremap = dlsym(RTLD_NEXT, "mremap");
}

EXPORT void *mmap(void *addr, size_t len, int prot, int flags, int fd, off_t offset) {
    void *region =
        next_mmap ? next_mmap(addr, len, prot, flags, fd, offset)
                  : (void *)syscall(SYS_mmap, addr, len, (long)prot, (long)flags, (long)fd, offset);
    if (region != MAP_FAILED && regions_count_mapping(prot, flags))
        tracker_map(region, len);
    else if (region != MAP_FAILED && (flags & MAP_FIXED))
        tracker_unmap(region, len);
    return region;
}

EXPORT void *mmap64(void *addr, size_t len, int prot, int flags, int fd, off64_t offset)
    __attribute__((alias("mmap")));

EXPORT int munmap(void *addr, size_t len) {
    /* First, since another thread may get the address at once. */
    if ((uintptr_t)addr % (uintptr_t)getpagesize() == 0)
        tracker_unmap(addr, len);
    return next_munmap ? next_munmap(addr, len) : (int)syscall(SYS_munmap, addr, len);
}

static void *carry_out(const struct remapping *call) {
    if (next_mremap)
        return next_mremap(call->from, call->old_size, call->size, call->flags, call->to);
    return (void *)syscall(SYS_mremap, call->from, call->old_size, call->size, (long)call->flags,
                           call->to);
}

EXPORT void *mremap(void *addr, size_t old_len, size_t new_len, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    void *to = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? va_arg(rest, void *) : NULL;
    va_end(rest);
    return tracker_remap(&(struct remapping){addr, old_len, new_len, flags, to, carry_out});
}
