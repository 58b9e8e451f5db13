#include "services/cache/redirect/plan.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "services/cache/common/program.h"

#if defined(__x86_64__)
#define OWN_MACHINE EM_X86_64
#define OWN_LOADER "/lib64/ld-linux-x86-64.so.2"
#else
#define OWN_MACHINE EM_AARCH64
#define OWN_LOADER "/lib/ld-linux-aarch64.so.1"
#endif

enum {
    MAX_SEGMENTS = 24,
    /* The libraries come first among them, and a sanitizer's first among those. */
    DYNAMIC_ENTRIES = 48,
};

/* A project's own `tiny-cc` or `make.ld` is none, so short names need a target before them. */
bool plan_knows_tool(const char *path) {
    static const char *const clear_words[] = {"gcc", "g++", "clang", "rustc", "clippy-driver"};
    static const char *const clear_starts[] = {"cc*",     "c++*",  "ld*",    "lld*", "ar*",
                                               "ranlib*", "mold*", "llvm-*", NULL};
    enum program program = program_of(path);
    if (program == PROGRAM_FOREIGN || program == PROGRAM_GCC_COMPILER ||
        program == PROGRAM_RUSTUP || program == PROGRAM_HELPER)
        return false;
    const char *name = path_basename(path);
    for (size_t i = 0; i < ARRAY_SIZE(clear_words); i++)
        if (strstr(name, clear_words[i]))
            return true;
    const char *dash = strchr(name, '-');
    return (dash && strchr(dash + 1, '-')) ||
           (text_matches_any(name, clear_starts) &&
            (text_after(name, "llvm-") || !dash || (dash[1] >= '0' && dash[1] <= '9')));
}

static bool is_executable(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

bool plan_search_path(const char *name, char *ret) {
    size_t name_size = strlen(name) + 1;
    if (strchr(name, '/'))
        return name_size <= PATH_MAX && memcpy(ret, name, name_size);
    for (const char *rest = getenv("PATH") ?: "/bin:/usr/bin";; rest++) {
        size_t length = strcspn(rest, ":");
        if (length + 2 + name_size <= PATH_MAX) {
            char *end = mempcpy(ret, length ? rest : ".", length ?: 1);
            *end++ = '/';
            memcpy(end, name, name_size);
            if (is_executable(ret))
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

/* AddressSanitizer ends a program in which it is not the first library. */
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

/* A script or a static program takes no harm, and passes the variable on. */
static bool bears_library(const char *path) {
    AUTO(fd) int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    Elf64_Ehdr header;
    if (fd < 0 || pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return true;
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != OWN_MACHINE)
        return false;
    struct image image = {.fd = fd};
    ssize_t size = pread(fd, image.segments, sizeof(image.segments), (off_t)header.e_phoff);
    image.count = size < 0 ? 0 : (size_t)size / sizeof(Elf64_Phdr);
    image.count = header.e_phnum < image.count ? header.e_phnum : image.count;
    for (const Elf64_Phdr *at = image.segments; at < image.segments + image.count; at++) {
        char loader[sizeof(OWN_LOADER)];
        if (at->p_type == PT_INTERP &&
            (pread(fd, loader, sizeof(loader), (off_t)at->p_offset) != sizeof(loader) ||
             memcmp(loader, OWN_LOADER, sizeof(loader)) != 0))
            return false;
        if (at->p_type == PT_DYNAMIC && needs_sanitizer(&image, at))
            return false;
    }
    return true;
}

enum plan plan_for(const struct redirection *redirection, const char *path, char *const *argv) {
    if (!is_executable(path))
        return PLAN_AS_IT_IS;
    /* The build has ended, or this is another user or another root directory. */
    if (access(redirection->directory, W_OK) < 0 || access(redirection->library, R_OK) < 0)
        return PLAN_WITHOUT_LIBRARY;
    if (argv && *argv && plan_knows_tool(path) && program_of(*argv) == program_of(path) &&
        is_executable(redirection->launcher))
        return PLAN_REDIRECT;
    return bears_library(path) ? PLAN_AS_IT_IS : PLAN_WITHOUT_LIBRARY;
}

bool plan_remove_library(char *entry, const char *library) {
    char *list = entry + strlen(PRELOAD_PREFIX);
    size_t length = strlen(library);
    if (strcmp(list, library) == 0)
        return false;
    for (char *at = list; *at;) {
        size_t own = strcspn(at, ": ");
        char *end = at + own;
        if (own != length || memcmp(at, library, length) != 0)
            at = end + (*end != '\0');
        else if (*end)
            memmove(at, end + 1, strlen(end));
        else
            *(at -= at > list) = '\0';
    }
    return true;
}
