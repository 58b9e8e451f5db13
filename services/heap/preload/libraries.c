#include "services/heap/preload/libraries.h"

#include <dlfcn.h>

#include "libs/base/buffer.h"
#include "libs/base/cleanup.h"
#include "libs/heap_ledger/allocators.h"
#include "libs/heap_ledger/session.h"
#include "libs/preload/exec_calls.h"

/* Where exec is not seen, an AddressSanitizer finds this library before itself, and would end its
 * program for that. Its malloc is behind ours, so nothing is amiss. */
EXPORT const char *__asan_default_options(void);
const char *__asan_default_options(void) {
    return "verify_asan_link_order=0";
}

const struct link_map *library_of(const void *address) {
    struct dl_find_object object;
    return _dl_find_object((void *)address, &object) == 0 ? object.dlfo_link_map : NULL;
}

/* The names of its dynamic symbols and of the libraries that it needs. */
static struct span names_in(const struct link_map *library) {
    struct span names = {0};
    for (const Elf64_Dyn *entry = library->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
        /* The loader has made it absolute, unless the section is read-only. */
        uint64_t value = entry->d_un.d_val;
        if (entry->d_tag == DT_STRTAB)
            names.data = (const void *)(value < library->l_addr ? value + library->l_addr : value);
        else if (entry->d_tag == DT_STRSZ)
            names.size = value;
    }
    return names.data ? names : (struct span){0};
}

bool libraries_need_profiler(void) {
    for (const struct link_map *library = _r_debug.r_map; library; library = library->l_next) {
        const char *names = (const char *)names_in(library).data;
        for (const Elf64_Dyn *entry = library->l_ld; names && entry->d_tag != DT_NULL; entry++)
            if (entry->d_tag == DT_NEEDED &&
                strcmp(names + entry->d_un.d_val, HEAP_LIBRARY_FILE) == 0)
                return true;
    }
    return false;
}

/* A program's own stub for another library's malloc is an undefined symbol with an address. */
static const struct link_map *find_first_malloc(void) {
    void *first = dlsym(RTLD_DEFAULT, "malloc");
    const Elf64_Sym *symbol = NULL;
    bool is_stub = library_of(first) == _r_debug.r_map &&
                   dladdr1(first, &(Dl_info){0}, (void **)&symbol, RTLD_DL_SYMENT) && symbol &&
                   symbol->st_shndx == SHN_UNDEF;
    return library_of(is_stub ? (void *)find_first_malloc : first);
}

/* To stand in for those too would fool the programs that look for them to find their allocator. */
static bool uses_own_functions(const struct link_map *allocator) {
    for (const struct link_map *library = _r_debug.r_map; library; library = library->l_next)
        if (library != allocator && allocator_api_is_named_in(names_in(library)))
            return true;
    return false;
}

void libraries_check_allocators(struct ledger_header *header) {
    const struct link_map *first = find_first_malloc();
    const struct link_map *next = library_of(dlsym(RTLD_NEXT, "malloc"));
    bool is_first = first == library_of(libraries_check_allocators);
    if (dlsym(RTLD_DEFAULT, HEAP_SANITIZER_SYMBOL) ||
        strstr(getenv("LD_PRELOAD") ?: "", HEAP_VALGRIND_PREFIX)) {
        header->coverage = COVERAGE_SANITIZED;
    } else if (dlsym(RTLD_DEFAULT, "_cgo_topofstack")) {
        header->coverage = COVERAGE_GO;
    } else if (!is_first) {
        header->coverage = first == _r_debug.r_map ? COVERAGE_OWN_ALLOCATOR : COVERAGE_BEHIND;
    } else if (next != library_of(getpid) && uses_own_functions(next)) {
        header->flags |= LEDGER_MISSES_FUNCTIONS;
    }
    while (dlerror())
        continue;
}
