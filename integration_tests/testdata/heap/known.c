/* Allocations that the tests know by heart. It uses no stdio, so there are no others.
 *
 * known [SCALE] */
#include <errno.h>
#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noinline))
#define MEBIBYTE ((size_t)1 << 20)

static void *volatile sink;

static void require(int condition) {
    if (!condition)
        abort();
}

static void *use(void *block) {
    require(block != NULL);
    return sink = block;
}

static inline __attribute__((always_inline)) void leak_one(size_t size) {
    use(malloc(size)); /* the leak */
}

OWN_FRAME void planted_leak(long scale) {
    for (long i = 0; i < 1000 * scale; i++)
        leak_one(1000);
}

OWN_FRAME void churn(long scale) {
    for (long i = 0; i < 5000 * scale; i++)
        free(use(malloc(100 + i % 2 * 400)));
}

OWN_FRAME void spike(long scale) {
    void **blocks = NULL;
    for (long i = 0; i < 30 * scale; i++) {
        void **block = use(malloc(100000));
        *block = blocks;
        blocks = block;
    }
    usleep(30000);
    for (void **next; blocks; blocks = next) {
        next = *blocks;
        free(blocks);
    }
}

/* 8 blocks of 1 + 2 + ... + 8 times 4096 bytes. */
OWN_FRAME void family(void) {
    void *aligned = NULL;
    require(posix_memalign(&aligned, 64, 4096) == 0 && (uintptr_t)aligned % 64 == 0);
    require(posix_memalign(&(void *){NULL}, 3, 4096) == EINVAL);
    void *blocks[] = {aligned,
                      use(calloc(2, 4096)),
                      use(aligned_alloc(4096, 3 * 4096)),
                      use(memalign(128, 4 * 4096)),
                      use(valloc(5 * 4096)),
                      use(realloc(NULL, 6 * 4096)),
                      use(reallocarray(NULL, 7, 4096)),
                      use(malloc(8 * 4096))};
    for (size_t i = 0; i < sizeof(blocks) / sizeof(*blocks); i++)
        free(blocks[i]);
    static volatile size_t huge = SIZE_MAX / 2;
    require(!calloc(huge, 4) && !malloc(huge) && !reallocarray(NULL, huge, 4));
    free(NULL);
}

OWN_FRAME char *born_here(void) {
    return strcpy(use(malloc(10)), "kept"); // NOLINT(*insecureAPI*)
}

/* To 100 and 50,000 bytes, with a failure between. */
OWN_FRAME char *grown_here(char *block) {
    static volatile size_t huge = SIZE_MAX / 2;
    block = use(realloc(block, 100));
    require(!realloc(block, huge));
    block = use(realloc(block, 50000));
    require(strcmp(block, "kept") == 0);
    return block;
}

/* 12 MiB, of which 3 go, and the last 4 become 6. */
OWN_FRAME void mappings(void) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS;
    char *region = mmap(NULL, 12 * MEBIBYTE, PROT_READ | PROT_WRITE, flags, -1, 0);
    require(region != MAP_FAILED && munmap(region + 5 * MEBIBYTE, 3 * MEBIBYTE) == 0);
    require(mremap(region + 8 * MEBIBYTE, 4 * MEBIBYTE, 6 * MEBIBYTE, MREMAP_MAYMOVE) !=
            MAP_FAILED);
    require(mmap(NULL, 100 * MEBIBYTE, PROT_NONE, flags, -1, 0) != MAP_FAILED);
}

int main(int argc, char **argv) {
    long scale = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
    char *block = born_here();
    family();
    churn(scale);
    spike(scale);
    free(grown_here(block));
    planted_leak(scale);
    mappings();
    return 0;
}
