#include "services/cache/observer/programs.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "services/cache/common/command.h"
#include "services/cache/common/input_set.h"
#include "services/cache/common/markers.h"

static bool elf_interpreter(int fd, const Elf64_Ehdr *header, char *ret) {
    for (unsigned i = 0; i < header->e_phnum; i++) {
        Elf64_Phdr segment;
        off_t offset = (off_t)(header->e_phoff + (uint64_t)i * header->e_phentsize);
        if (pread(fd, &segment, sizeof(segment), offset) != sizeof(segment))
            return false;
        if (segment.p_type != PT_INTERP || segment.p_filesz >= PATH_MAX)
            continue;
        ssize_t length = pread(fd, ret, segment.p_filesz, (off_t)segment.p_offset);
        ret[length < 0 ? 0 : length] = '\0';
        return ret[0];
    }
    return false;
}

bool program_interpreter(const char *program, char *ret) {
    AUTO(fd) int fd = open(program, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    union {
        char text[257]; /* the kernel reads 256 bytes of a script */
        Elf64_Ehdr elf;
    } head = {{0}};
    if (fd < 0 || pread(fd, head.text, sizeof(head.text) - 1, 0) < 0)
        return false;
    if (memcmp(head.text, ELFMAG, SELFMAG) == 0)
        return head.elf.e_ident[EI_CLASS] == ELFCLASS64 && elf_interpreter(fd, &head.elf, ret);
    const char *line = text_after(head.text, "#!");
    if (!line)
        return false;
    line += strspn(line, " \t");
    return path_format(ret, "%.*s", (int)strcspn(line, " \t\n"), line) == 0 && ret[0];
}

bool program_uses_glibc(const char *program) {
    char loader[PATH_MAX];
    return program_interpreter(program, loader) && text_after(path_basename(loader), "ld-linux-");
}

/* Parts of a toolchain, which read only the variables that the launcher knows of. */
static bool is_toolchain_part(const char *name) {
    static const char *const parts[] = {"cc1", "cc1plus", "cc1obj", "cc1objplus", "as", NULL};
    return text_matches_any(name, parts) || text_ends_with(name, "-as");
}

static void add_compiler_arguments(struct programs *programs, struct span arguments) {
    unsigned markers = markers_in(arguments);
    programs->conditions |= markers_conditions(markers);
    programs->reason = programs->reason ?: markers_reason(markers);

    const char *end = (const char *)arguments.data + arguments.size;
    const char *next;
    for (const char *argument = arguments.data;
         (next = memchr(argument, '\0', (size_t)(end - argument))); argument = next + 1) {
        programs->reason = programs->reason ?: command_argument_reason(argument);
        if (strcmp(argument, "-load") == 0) /* a plugin, by way of -Xclang */
            programs->conditions |= 1U << CONDITION_ENVIRONMENT;
    }
}

enum agent programs_add(struct programs *programs, const char *image, struct span arguments) {
    const char *name = path_basename(image);
    if (strcmp(name, "kiln-cc") == 0)
        return AGENT_NONE;
    bool is_driver = command_is_driver(name);
    bool is_known = is_driver || is_toolchain_part(name);
    if (is_known)
        add_compiler_arguments(programs, arguments);
    programs->has_compiled |= is_driver || text_after(name, "cc1");
    bool is_wrapped = false;
    if (is_driver) {
        uint64_t driver;
        memcpy(&driver, checksum_of((struct span){image, strlen(image)}).bytes, sizeof(driver));
        /* A second driver means that the first was a wrapper under a driver's name. */
        is_wrapped = programs->driver && programs->driver != driver;
        programs->driver = driver;
    }
    /* There is no telling which variables a script reads, or whether it asks for a terminal. */
    if (!is_known || is_wrapped)
        programs->conditions |= 1U << CONDITION_ENVIRONMENT | 1U << CONDITION_TERMINAL;
    return text_after(name, "cc1") || (is_driver && strstr(name, "clang")) ? AGENT_PATHS
                                                                           : AGENT_NONE;
}
