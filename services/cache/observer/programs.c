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
#include "services/cache/common/program.h"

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

static void add_arguments(struct programs *programs, enum family family, struct span arguments) {
    unsigned markers = markers_in(arguments);
    programs->conditions |= markers_conditions(markers);
    if (markers & MARKER_TIME)
        programs->reason = programs->reason ?: REASON_TIME;
    for (const char *at = NULL; (at = strings_next(arguments, at));) {
        /* A driver passes the flag on with a path. */
        if (!programs->profile_flag || !text_after(at, programs->profile_flag))
            programs->reason = programs->reason ?: command_argument_reason(family, at);
        if (strcmp(at, "-load") == 0) /* a plugin, by way of -Xclang */
            programs->conditions |= 1U << CONDITION_ENVIRONMENT;
        programs->has_gcc_modules |= strcmp(at, "-fmodules-ts") == 0;
    }
}

/* There is no telling which variables a script reads, or whether it asks for a terminal. */
static void add_foreign(struct programs *programs) {
    programs->has_foreign = true;
    programs->conditions |= 1U << CONDITION_ENVIRONMENT | 1U << CONDITION_TERMINAL;
}

static void add_driver(struct programs *programs, const char *image) {
    uint64_t driver;
    memcpy(&driver, checksum_of(span_of_text(image)).bytes, sizeof(driver));
    /* A second driver means that the first was a wrapper under a driver's name. */
    if (programs->driver && programs->driver != driver)
        add_foreign(programs);
    programs->driver = driver;
    if (strstr(path_basename(image), "clang"))
        programs->traits |= TRAIT_CLANG;
}

enum agent programs_add(struct programs *programs, const char *image, struct span arguments) {
    if (strcmp(path_basename(image), "kiln-cc") == 0)
        return AGENT_NONE;
    enum program program = program_of(image);
    programs->has_lto_wrapper |= strcmp(path_basename(image), "lto-wrapper") == 0;
    programs->has_lto_make |=
        programs->has_lto_wrapper && strcmp(path_basename(image), "make") == 0;
    if (program == PROGRAM_FOREIGN) {
        add_foreign(programs);
        return AGENT_NONE;
    }
    add_arguments(programs, program == PROGRAM_RUSTC ? FAMILY_RUST : FAMILY_C, arguments);
    programs->has_tool |= program != PROGRAM_HELPER && program != PROGRAM_RUSTUP;
    switch (program) {
    case PROGRAM_DRIVER:
        add_driver(programs, image);
        return AGENT_PATHS;
    case PROGRAM_GCC_COMPILER:
        programs->traits |= TRAIT_C | TRAIT_GCC;
        return AGENT_PATHS;
    case PROGRAM_LINKER:
        programs->traits |= TRAIT_LINKER;
        programs->has_mold |= strstr(path_basename(image), "mold") != NULL;
        return AGENT_NONE;
    case PROGRAM_RUSTC:
    case PROGRAM_RUSTUP:
        programs->traits |= TRAIT_RUST;
        programs->unreported_count++;
        return AGENT_RUST;
    default:
        return AGENT_NONE;
    }
}
