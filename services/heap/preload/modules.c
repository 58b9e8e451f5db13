#include "services/heap/preload/modules.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "services/heap/preload/startup.h"

enum {
    PAGE_BYTES = 4096,
};

static bool is_program(const struct link_map *map) {
    return map == _r_debug.r_map;
}

static struct span find_in_notes(struct span notes, uint64_t alignment) {
    for (struct cursor in = cursor_over(notes); in.rest.size > 0 && !in.failed;) {
        Elf64_Nhdr note;
        cursor_copy(&in, &note, sizeof(note));
        struct span name = cursor_take(&in, note.n_namesz);
        cursor_take(&in, -(sizeof(note) + note.n_namesz) % alignment);
        struct span content = cursor_take(&in, note.n_descsz);
        if (note.n_type == NT_GNU_BUILD_ID && span_equal(name, (struct span){"GNU", 4}))
            return content;
        cursor_take(&in, -(uint64_t)note.n_descsz % alignment);
    }
    return (struct span){0};
}

static struct span find_build_id(const struct dl_find_object *object) {
    const Elf64_Ehdr *header = object->dlfo_map_start;
    const Elf64_Phdr *segments = (const Elf64_Phdr *)getauxval(AT_PHDR);
    size_t count = getauxval(AT_PHNUM);
    if (!is_program(object->dlfo_link_map)) {
        if (memcmp(header, ELFMAG, SELFMAG) != 0 ||
            header->e_phoff + header->e_phnum * sizeof(*segments) > PAGE_BYTES)
            return (struct span){0};
        segments = (const Elf64_Phdr *)((const char *)header + header->e_phoff);
        count = header->e_phnum;
    }
    struct span id = {0};
    for (const Elf64_Phdr *note = segments; note < segments + count && id.size == 0; note++) {
        for (size_t i = 0; note->p_type == PT_NOTE && i < count; i++)
            if (segments[i].p_type == PT_LOAD && note->p_vaddr >= segments[i].p_vaddr &&
                note->p_vaddr + note->p_filesz <= segments[i].p_vaddr + segments[i].p_filesz)
                id = find_in_notes(
                    (struct span){(void *)(object->dlfo_link_map->l_addr + note->p_vaddr),
                                  note->p_filesz},
                    note->p_align == 8 ? 8 : 4);
    }
    return id;
}

static void find_path(const struct link_map *map, char *ret) {
    const char *name = is_program(map) ? startup.program : map->l_name;
    /* Not getcwd, which other libraries stand in for. */
    bool is_relative = *name != '/' && strchr(name, '/') && syscall(SYS_getcwd, ret, PATH_MAX) > 0;
    size_t length = is_relative ? strlen(ret) : 0;
    if (length + strlen(name) + 2 > PATH_MAX)
        *ret = '\0';
    else
        stpcpy(stpcpy(ret + length, is_relative ? "/" : ""), name);
}

void module_find_path(uint64_t address, char *ret) {
    struct dl_find_object object;
    *ret = '\0';
    if (_dl_find_object((void *)address, &object) == 0)
        find_path(object.dlfo_link_map, ret);
}

/* FNV-1a. */
static uint64_t add_to_hash(uint64_t hash, struct span bytes) {
    for (size_t i = 0; i < bytes.size; i++)
        hash = (hash ^ ((const uint8_t *)bytes.data)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

static uint16_t find_number(struct modules *modules, struct ledger *ledger,
                            const struct dl_find_object *object) {
    struct span id = find_build_id(object);
    uint64_t size = (uintptr_t)object->dlfo_map_end - (uintptr_t)object->dlfo_map_start;
    uint64_t identity =
        add_to_hash(size, id.size ? id : span_of_text(object->dlfo_link_map->l_name)) | 1;
    struct known_module *known;
    for (size_t i = identity >> 1;; i++)
        if ((known = &modules->known[i % ARRAY_SIZE(modules->known)])->identity == identity)
            return known->number;
        else if (!known->identity)
            break;
    if (modules->known_count == MAX_LEDGER_MODULES)
        return 0;
    static char path[PATH_MAX]; /* a thread's stack may be small */
    struct stat status;
    find_path(object->dlfo_link_map, path);
    bool has_status = id.size == 0 && *path == '/' && stat(path, &status) == 0;
    modules->known_count++;
    *known = (struct known_module){
        identity, ledger_add_module(ledger, path, id, has_status ? &status : NULL)};
    return known->number;
}

const struct module *modules_find(struct modules *modules, struct ledger *ledger,
                                  uint64_t address) {
    for (size_t i = 0; i < modules->count; i++)
        if (module_holds(&modules->current[i], address))
            return &modules->current[i];
    struct dl_find_object object;
    if (_dl_find_object((void *)address, &object) != 0)
        return NULL;
    struct module found = {(uintptr_t)object.dlfo_map_start, (uintptr_t)object.dlfo_map_end,
                           object.dlfo_link_map->l_addr,
                           .number = find_number(modules, ledger, &object)};
    found.is_own = module_holds(&found, (uintptr_t)find_number);
    bool lasts = found.is_own || is_program(object.dlfo_link_map) ||
                 module_holds(&found, (uintptr_t)getauxval);
    if (lasts && modules->lasting_count < MAX_LASTING_MODULES)
        modules->count = modules->lasting_count++;
    else if (modules->count == MAX_CURRENT_MODULES)
        modules_forget_current(modules);
    modules->current[modules->count] = found;
    return &modules->current[modules->count++];
}
