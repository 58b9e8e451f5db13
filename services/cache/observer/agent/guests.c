/* A host such as rustc runs procedural macros in its own process, so a system call does not show
 * whose it is. The return address does: all code that was loaded after the start is a guest. */
#include <link.h>
#include <string.h>

#include "libs/preload/old_dlsym.h"
#include "services/cache/observer/agent/call.h"

enum {
    MAX_SEGMENTS = 128,
};

static struct {
    uintptr_t start;
    uintptr_t size;
} own_code[MAX_SEGMENTS];
static size_t own_count;

static int add_own_code(struct dl_phdr_info *object, size_t size, void *context) {
    for (int i = 0; i < object->dlpi_phnum && own_count < MAX_SEGMENTS; i++) {
        const Elf64_Phdr *segment = &object->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
            continue;
        own_code[own_count].start = object->dlpi_addr + segment->p_vaddr;
        own_code[own_count++].size = segment->p_memsz;
    }
    return 0;
}

__attribute__((constructor)) static void start(void) {
    dl_iterate_phdr(add_own_code, NULL);
}

bool is_guest(const void *caller) {
    for (size_t i = 0; i < own_count; i++)
        if ((uintptr_t)caller - own_code[i].start < own_code[i].size)
            return false;
    return own_count > 0; /* other libraries' constructors run before this one's */
}

bool guest_announce(const void *caller) {
    if (!is_guest(caller))
        return false;
    call_observer(AGENT_NEXT_IS_GUESTS, NULL, true);
    return true;
}

void host_announce(const void *caller) {
    if (!is_guest(caller))
        call_observer(AGENT_NEXT_IS_HOSTS, NULL, false);
}

struct library_walk {
    int (*callback)(struct dl_phdr_info *object, size_t size, void *data);
    void *data;
};

/* What the observer preloads has a descriptor's path. */
static int visit_unless_injected(struct dl_phdr_info *object, size_t size, void *context) {
    const struct library_walk *walk = context;
    bool is_injected = strncmp(object->dlpi_name, "/proc/", strlen("/proc/")) == 0;
    return is_injected ? 0 : walk->callback(object, size, walk->data);
}

/* It gives the path of each library, the guest's own among them. */
EXPORT int dl_iterate_phdr(int (*callback)(struct dl_phdr_info *, size_t, void *), void *data) {
    static __typeof__(dl_iterate_phdr) *next;
    if (!next)
        next = dlsym(RTLD_NEXT, "dl_iterate_phdr");
    if (!is_guest(CALLER))
        return next(callback, data);
    call_observer(AGENT_GUEST_HAS_PATH, NULL, true);
    return next(visit_unless_injected, &(struct library_walk){callback, data});
}
