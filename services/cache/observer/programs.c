#include "services/cache/observer/programs.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "services/cache/action/command.h"
#include "services/cache/action/input_set.h"
#include "services/cache/action/markers.h"
#include "services/cache/action/program.h"
#include "services/cache/action/response_file.h"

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

bool program_needs_vdso(const char *program) {
    char loader[PATH_MAX];
    char file[PATH_MAX];
    if (!program_interpreter(program, loader) || !realpath(loader, file))
        return false;
    const char *minor = text_after(path_basename(file), "ld-2.");
    return minor && strtol(minor, NULL, 10) < 22;
}

static void refuse(struct programs *programs, enum reason reason) {
    programs->reason = programs->reason ?: reason;
}

static void add_argument(struct programs *programs, enum family family, const char *previous,
                         const char *argument) {
    /* A driver passes the flag on with a path. */
    if (!programs->profile_flag || !text_after(argument, programs->profile_flag))
        refuse(programs, command_argument_reason(family, argument));
    if (text_ends_with(previous, "-build-id") && strcmp(argument, "uuid") == 0)
        refuse(programs, REASON_TIME);
}

static bool has_argument(char *const *arguments, const char *const *patterns) {
    for (char *const *at = arguments; *at; at++)
        if (text_matches_any(*at, patterns))
            return true;
    return false;
}

/* There is no telling which variables a script reads, or what it asks of its terminal. */
static void add_foreign(struct programs *programs) {
    programs->has_foreign = true;
    programs->conditions |=
        1U << CONDITION_ENVIRONMENT | 1U << CONDITION_TERMINAL | 1U << CONDITION_PROCESSOR;
}

/* From .../gcc/TARGET/VERSION/cc1. */
static long gcc_version_of(const char *image) {
    char directory[PATH_MAX];
    path_format(directory, "%s", image);
    path_go_up(directory);
    return strtol(path_basename(directory), NULL, 10);
}

/* Before gcc 12, a program starts its counts anew if they have another stamp than its own. A hit
 * would have it add to them, wherever they are. */
static void add_coverage(struct programs *programs, char *const *arguments) {
    static const char *const flags[] = {"-fprofile-arcs", "-fprofile-generate*", "-ftest-coverage",
                                        "-coverage",      "--coverage",          NULL};
    if (!has_argument(arguments, flags) ||
        has_argument(arguments, (const char *[]){"-frandom-seed=*", NULL}))
        return;
    programs->stamps_coverage = true;
    if (programs->traits & TRAIT_OLD_GCC)
        refuse(programs, REASON_TIME);
}

/* Once a driver has been given a response file, it gives the linker one too. */
static void add_arguments(struct programs *programs, enum program program, struct span arguments,
                          struct thread *thread) {
    unsigned markers = markers_in(arguments);
    programs->conditions |= markers_conditions(markers);
    if (markers & MARKER_TIME)
        refuse(programs, REASON_TIME);
    AUTO(buffer) struct buffer words = {0};
    AUTO(command)
    struct command command = {
        .arguments = strings_to_array(arguments, &words),
        .family = program == PROGRAM_RUSTC ? FAMILY_RUST : FAMILY_C,
    };
    if (!command.arguments || response_files_expand(&command) == REASON_TOO_LARGE) {
        refuse(programs, REASON_TOO_LARGE);
        return;
    }
    for (char *const *at = command.arguments; *at; at++)
        add_argument(programs, command.family, at == command.arguments ? "" : at[-1], *at);
    if (program == PROGRAM_GCC_COMPILER)
        add_coverage(programs, command.arguments);
    thread->names_plugin = has_argument(
        command.arguments, (const char *[]){"-load", "-fplugin*", "-fpass-plugin*", NULL});
}

/* What a tool's name says is heeded even if it is not the tool, since that only adds checks. */
static void add_by_name(struct programs *programs, enum program program, const char *image) {
    programs->has_tool |= program != PROGRAM_HELPER && program != PROGRAM_RUSTUP;
    if (program == PROGRAM_DRIVER && strstr(path_basename(image), "clang"))
        programs->traits |= TRAIT_CLANG;
    if (program == PROGRAM_GCC_COMPILER)
        programs->traits |= TRAIT_C | TRAIT_GCC | (gcc_version_of(image) < 12 ? TRAIT_OLD_GCC : 0);
}

static enum agent add_tool(struct programs *programs, const char *image, struct thread *thread) {
    programs->unreported_count++;
    thread->is_for_lto |= strcmp(path_basename(image), "lto-wrapper") == 0;
    switch (thread->program) {
    case PROGRAM_DRIVER:
    case PROGRAM_GCC_COMPILER:
        return AGENT_COMPILER;
    case PROGRAM_LINKER:
        programs->traits |= TRAIT_LINKER;
        programs->has_mold |= strstr(path_basename(image), "mold") != NULL;
        return AGENT_TOOL;
    case PROGRAM_RUSTC:
    case PROGRAM_RUSTUP:
        programs->traits |= TRAIT_RUST;
        programs->unreported_rustc_count += thread->program == PROGRAM_RUSTC;
        return AGENT_RUST;
    default:
        return AGENT_TOOL;
    }
}

/* In the text after `bash -c`, or as an argument of test(1). */
static bool may_test_access_time(const struct thread *thread, const char *image,
                                 struct span arguments) {
    bool is_test = text_matches_any(path_basename(image), (const char *[]){"test", "[", NULL});
    for (const char *at = NULL; (at = strings_next(arguments, at));) {
        if (is_test && strcmp(at, "-N") == 0)
            return true;
        if (thread->role == ROLE_SHELL && (markers_in(span_of_text(at)) & MARKER_ACCESS_TEST))
            return true;
    }
    return false;
}

enum agent programs_add(struct programs *programs, const char *image, struct span arguments,
                        struct thread *thread) {
    enum program program = program_of(image);
    thread->role = identity_is_launcher(image) ? ROLE_TOOL : identity_of_program(image);
    thread->program = thread->role == ROLE_TOOL ? program : PROGRAM_FOREIGN;
    thread->is_starting_shell = thread->role == ROLE_SHELL && identity_is_bash(image);
    thread->names_plugin = false;
    if (program != PROGRAM_FOREIGN) {
        add_by_name(programs, program, image);
        add_arguments(programs, program, arguments, thread);
    } else if (may_test_access_time(thread, image, arguments)) {
        refuse(programs, REASON_TIME);
    }
    if (thread->role == ROLE_TOOL)
        return program == PROGRAM_FOREIGN ? AGENT_NONE : add_tool(programs, image, thread);

    /* It runs lto-wrapper's own makefile, in which every target is out of date. */
    if (thread->is_for_lto && identity_is_gnu_make(image)) {
        programs->has_lto_make = true;
        thread->role = ROLE_UTILITY;
    }
    if (!programs->has_lto_make || !thread->is_for_lto || thread->role == ROLE_UNKNOWN)
        add_foreign(programs);
    return AGENT_NONE;
}
