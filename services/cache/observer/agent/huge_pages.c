#include "services/cache/observer/agent/huge_pages.h"

#include <malloc.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    HUGE_PAGE_BYTES = 2 << 20,
    /* Address space, which costs nothing until it is used. */
    RESERVED_BYTES = 256 << 20,
    /* Where the C library would move its own threshold in time. A larger block may be sparse. */
    MAX_BLOCK_BYTES = 32 << 20,
};

/* Not that of a preloaded allocator, which keeps a heap of its own. */
void *library_malloc(size_t size) __asm__("__libc_malloc");

static bool is_on;

void huge_pages_start(void) {
    is_on = true;
    sbrk((intptr_t)(-(uintptr_t)sbrk(0) % HUGE_PAGE_BYTES));
    char *start = sbrk(0);
    mallopt(M_TOP_PAD, RESERVED_BYTES);
    mallopt(M_MMAP_THRESHOLD, MAX_BLOCK_BYTES);
    /* This makes the heap grow. Its header is written before the advice can be given, and leaves
     * small pages there, so the block keeps that stretch out of use. */
    library_malloc(HUGE_PAGE_BYTES - 2 * sizeof(void *) - 4096);
    madvise(start, (size_t)((char *)sbrk(0) - start), MADV_HUGEPAGE);
}

void huge_pages_add_mapping(void *address, size_t size) {
    if (is_on && size >= HUGE_PAGE_BYTES && size <= MAX_BLOCK_BYTES)
        madvise(address, size, MADV_HUGEPAGE);
}
