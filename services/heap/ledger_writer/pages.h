/* Memory straight from the kernel: past malloc, and past any library that stands in for mmap. */
#pragma once

#include <stddef.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* `advice` says what a forked child gets of it. A file's pages are not to be touched yet, which
 * keeps them from mlockall. Returns NULL on failure. */
static inline void *pages_map(size_t size, int fd, int advice) {
    int flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
    void *pages =
        (void *)syscall(SYS_mmap, 0L, size, (long)(fd < 0 ? PROT_READ | PROT_WRITE : PROT_NONE),
                        (long)flags, (long)fd, 0L);
    if (pages == MAP_FAILED)
        return NULL;
    madvise(pages, size, advice);
    /* A huge page would make a sparse table resident. */
    madvise(pages, size, fd < 0 ? MADV_NOHUGEPAGE : MADV_RANDOM);
    return pages;
}

/* Zeros, of which a forked child has no copy. */
static inline void *pages_new(size_t size) {
    return pages_map(size, -1, MADV_DONTFORK);
}

/* As pages_new, but not to be touched until mprotect has opened them. */
static inline void *pages_reserve(size_t size) {
    void *pages = (void *)syscall(SYS_mmap, 0L, size, (long)PROT_NONE,
                                  (long)(MAP_PRIVATE | MAP_ANONYMOUS), -1L, 0L);
    if (pages == MAP_FAILED)
        return NULL;
    madvise(pages, size, MADV_DONTFORK);
    madvise(pages, size, MADV_NOHUGEPAGE);
    return pages;
}

/* Accepts NULL. */
static inline void pages_free(void *pages, size_t size) {
    if (pages)
        syscall(SYS_munmap, pages, size);
}
