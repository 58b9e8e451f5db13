#include "libs/preload/image.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "libs/preload/machine_code.h"

#if defined(__x86_64__)
#define OWN_MACHINE EM_X86_64
#else
#define OWN_MACHINE EM_AARCH64
#endif

enum {
    MAX_INTERPRETERS = 5,
    MAX_SEGMENTS = 24,
    /* The libraries come first among them, and a sanitizer's first among those. */
    DYNAMIC_ENTRIES = 48,
    SECTION_NAME_BYTES = 1024,
    /* To search more code would slow every exec. */
    MAX_SEARCHED_BYTES = 32 * 1024,
    /* Static programs are few, and this takes a millisecond or two. */
    MAX_SEARCHED_STATIC_BYTES = 1024 * 1024,
};

bool image_is_executable(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

bool image_search_path(const char *name, char *ret) {
    size_t name_size = strlen(name) + 1;
    if (strchr(name, '/'))
        return name_size <= PATH_MAX && memcpy(ret, name, name_size);
    for (const char *rest = getenv("PATH") ?: "/bin:/usr/bin";; rest++) {
        size_t length = strcspn(rest, ":");
        if (length + 2 + name_size <= PATH_MAX) {
            char *end = mempcpy(ret, length ? rest : ".", length ?: 1);
            *end++ = '/';
            memcpy(end, name, name_size);
            if (image_is_executable(ret))
                return true;
        }
        rest += length;
        if (!*rest)
            return false;
    }
}

struct image {
    int fd;
    size_t count;
    Elf64_Phdr segments[MAX_SEGMENTS];
};

static off_t offset_of(const struct image *image, uint64_t address) {
    for (const Elf64_Phdr *at = image->segments; at < image->segments + image->count; at++)
        if (at->p_type == PT_LOAD && address - at->p_vaddr < at->p_filesz)
            return (off_t)(address - at->p_vaddr + at->p_offset);
    return -1;
}

static bool needs_sanitizer(const struct image *image, const Elf64_Phdr *dynamic) {
    Elf64_Dyn entries[DYNAMIC_ENTRIES];
    ssize_t size = pread(image->fd, entries, sizeof(entries), (off_t)dynamic->p_offset);
    const Elf64_Dyn *first = NULL, *strings = NULL;
    for (ssize_t i = 0; i < size / (ssize_t)sizeof(*entries) && entries[i].d_tag != DT_NULL; i++) {
        first = first ?: entries[i].d_tag == DT_NEEDED ? &entries[i] : NULL;
        strings = entries[i].d_tag == DT_STRTAB ? &entries[i] : strings;
    }
    char name[64] = "";
    return first && strings &&
           pread(image->fd, name, sizeof(name) - 1,
                 offset_of(image, strings->d_un.d_ptr + first->d_un.d_val)) > 0 &&
           (text_after(name, "libasan.") || text_after(name, "libclang_rt.asan"));
}

/* Go's linker makes this section whatever its flags are, and `strip` keeps it. */
static __attribute__((noinline)) bool is_go(int fd, const Elf64_Ehdr *header) {
    static const char section[] = ".noptrdata";
    Elf64_Shdr table;
    char names[SECTION_NAME_BYTES];
    off_t place = (off_t)(header->e_shoff + header->e_shstrndx * sizeof(table));
    if (!header->e_shoff || pread(fd, &table, sizeof(table), place) != sizeof(table))
        return false;
    ssize_t size = pread(fd, names, table.sh_size < sizeof(names) ? table.sh_size : sizeof(names),
                         (off_t)table.sh_offset);
    return size > 0 && memmem(names, (size_t)size, section, sizeof(section));
}

static unsigned calls_of_dynamic(const struct image *image, const Elf64_Ehdr *header) {
    for (const Elf64_Phdr *at = image->segments; at < image->segments + image->count; at++) {
        if (at->p_type != PT_LOAD || !(at->p_flags & PF_X))
            continue;
        if (at->p_filesz <= MAX_SEARCHED_BYTES)
            return machine_code_find_calls(image->fd, (off_t)at->p_offset, at->p_filesz);
        return is_go(image->fd, header) ? CALLS_ALL : 0;
    }
    return 0;
}

static unsigned calls_of_static(const struct image *image, const Elf64_Ehdr *header) {
    /* A packed program has no sections, and Go passes the numbers of its calls around. */
    if (!header->e_shoff || is_go(image->fd, header))
        return CALLS_ALL;
    unsigned calls = 0;
    for (const Elf64_Phdr *at = image->segments; at < image->segments + image->count; at++) {
        if (at->p_type != PT_LOAD || !(at->p_flags & PF_X))
            continue;
        if (at->p_filesz > MAX_SEARCHED_STATIC_BYTES)
            return CALLS_ALL;
        calls |= machine_code_find_calls(image->fd, (off_t)at->p_offset, at->p_filesz);
    }
    return calls;
}

static enum image_kind kind_of_elf(const struct image *image, bool *ret_is_loader) {
    int fd = image->fd;
    bool has_loader = false;
    for (const Elf64_Phdr *at = image->segments; at < image->segments + image->count; at++) {
        char loader[sizeof(OWN_LOADER)];
        has_loader |= at->p_type == PT_INTERP;
        if (at->p_type == PT_INTERP &&
            (pread(fd, loader, sizeof(loader), (off_t)at->p_offset) != sizeof(loader) ||
             memcmp(loader, OWN_LOADER, sizeof(loader)) != 0))
            return IMAGE_FOREIGN;
        if (at->p_type == PT_DYNAMIC && needs_sanitizer(image, at))
            return IMAGE_SANITIZED;
    }
    struct stat status;
    struct stat loader;
    if (fstat(fd, &status) < 0)
        return IMAGE_DYNAMIC;
    if (!has_loader) {
        *ret_is_loader = stat(OWN_LOADER, &loader) == 0 && file_is_same(&loader, &status);
        return *ret_is_loader ? IMAGE_DYNAMIC : IMAGE_STATIC;
    }
    return ((status.st_mode & S_ISUID) && status.st_uid != getuid()) ||
                   ((status.st_mode & S_ISGID) && status.st_gid != getgid())
               ? IMAGE_PRIVILEGED
               : IMAGE_DYNAMIC;
}

static struct image_traits traits_of_elf(int fd, const Elf64_Ehdr *header, bool reads_code) {
    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != OWN_MACHINE)
        return (struct image_traits){.kind = IMAGE_FOREIGN};
    struct image image = {.fd = fd};
    ssize_t size = pread(fd, image.segments, sizeof(image.segments), (off_t)header->e_phoff);
    image.count = size < 0 ? 0 : (size_t)size / sizeof(Elf64_Phdr);
    image.count = header->e_phnum < image.count ? header->e_phnum : image.count;
    struct image_traits traits = {0};
    traits.kind = kind_of_elf(&image, &traits.is_loader);
    if (reads_code && traits.kind == IMAGE_DYNAMIC)
        traits.own_calls = calls_of_dynamic(&image, header);
    else if (reads_code && traits.kind == IMAGE_STATIC)
        traits.own_calls = calls_of_static(&image, header);
    return traits;
}

static struct image_traits inspect(const char *path, bool reads_code) {
    union {
        char text[257]; /* the kernel reads 256 bytes of a script */
        Elf64_Ehdr elf;
    } head;
    for (int depth = 0; depth < MAX_INTERPRETERS; depth++) {
        AUTO(fd) int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        memset(&head, 0, sizeof(head));
        if (fd < 0 || pread(fd, head.text, sizeof(head.text) - 1, 0) < 0)
            break;
        if (memcmp(head.text, ELFMAG, SELFMAG) == 0)
            return traits_of_elf(fd, &head.elf, reads_code);
        if (!text_after(head.text, "#!"))
            break;
        char *interpreter = head.text + 2 + strspn(head.text + 2, " \t");
        interpreter[strcspn(interpreter, " \t\n")] = '\0';
        path = interpreter;
    }
    return (struct image_traits){IMAGE_DYNAMIC, .is_unknown = true};
}

struct image_traits image_traits_of(const char *path) {
    return inspect(path, true);
}

enum image_kind image_kind_of(const char *path) {
    return inspect(path, false).kind;
}
