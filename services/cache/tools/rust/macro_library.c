#include "services/cache/tools/rust/macro_library.h"

#include <fcntl.h>
#include <string.h>

#include "libs/base/buffer.h"
#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "services/cache/action/elf.h"

enum {
    MAX_SYMBOL_BYTES = 256 << 20,
};

#define ALL_ABILITIES (MACRO_SEES_SPANS | MACRO_SEES_ARGUMENTS | MACRO_SEES_EXPANSIONS)

/* As both of Rust's manglings spell them. */
static const struct {
    enum macro_ability ability;
    const char *names[4];
} functions[] = {
    {MACRO_SEES_SPANS, {"10local_file", "11source_file"}},
    {MACRO_SEES_ARGUMENTS, {"3env4args", "3env7args_os"}},
    {MACRO_SEES_EXPANSIONS, {"11expand_expr", "11tracked_env", "7tracked7env_var"}},
};

static void note_other_code(void *loads_other_code, const char *library) {
    static const char *const runtime[] = {"libc.so*",     "libm.so*",    "libdl.so*",
                                          "librt.so*",    "ld-linux*",   "libpthread.so*",
                                          "libgcc_s.so*", "libutil.so*", NULL};
    *(bool *)loads_other_code |= !text_matches_any(library, runtime);
}

/* These give a path that the library need not copy, or load code that has a table of its own. */
static bool gets_around_watch(const char *name) {
    /* clang-format off */
    static const char *const names[] = {
        "dlopen", "dlmopen", "dlsym", "dlvsym", "dladdr*", "dlinfo", "_dl_*", "_rtld_*", "_r_debug",
        "backtrace_symbols*", "getwd", "get_current_dir_name",
        /* These lead to the stack, on which rustc's arguments lie. */
        "program_invocation*", "__progname*", "__libc_stack_end", "getauxval", "pthread_getattr_np",
        NULL,
    };
    /* clang-format on */
    return text_matches_any(name, names);
}

/* Each constructor is given rustc's arguments. One is the C compiler's, and one is Rust's own. */
static bool has_own_constructor(void *context, int fd, const char *name,
                                const Elf64_Shdr *section) {
    return (section->sh_type == SHT_INIT_ARRAY && section->sh_size > 2 * sizeof(void *)) ||
           strcmp(name, ".ctors") == 0;
}

static bool is_memcpy(const char *name) {
    return strcmp(name, "memcpy") == 0;
}

unsigned macro_library_abilities(int fd) {
    if (elf_section_has(fd, ".dynstr", (const char *[]){"__rustc_proc_macro_decls_", NULL}) <= 0)
        return 0;
    bool is_opaque = elf_has_dynamic_name(fd, gets_around_watch) != 0 ||
                     elf_find_section(fd, has_own_constructor, NULL) != 0;
    elf_visit_needed(fd, note_other_code, &is_opaque);
    if (is_opaque)
        return ALL_ABILITIES | MACRO_EVADES_WATCH;
    /* A library that does not import it has a copy of its own. */
    unsigned abilities = elf_has_dynamic_name(fd, is_memcpy) > 0 ? 0 : MACRO_EVADES_WATCH;
    /* Every such library has functions of the bridge to rustc, and exports none of them. */
    if (elf_section_has(fd, ".strtab", (const char *[]){"10proc_macro6bridge", NULL}) <= 0)
        return abilities | ALL_ABILITIES;
    for (size_t i = 0; i < ARRAY_SIZE(functions); i++)
        if (elf_section_has(fd, ".strtab", functions[i].names) != 0)
            abilities |= functions[i].ability;
    return abilities;
}

static const char *const machine_functions[] = {
    "gethostname", "gethostid",         "uname",  "getuid",
    "geteuid",     "getlogin*",         "getgid", "getegid",
    "getgroups",   "sched_getaffinity", "isatty", NULL,
};

static bool read_symbol_names(void *context, int fd, const char *name, const Elf64_Shdr *section) {
    struct buffer *names = context;
    if (strcmp(name, ".dynstr") != 0 || section->sh_size > MAX_SYMBOL_BYTES)
        return false;
    void *room = buffer_reserve(names, section->sh_size);
    if (!room || pread(fd, room, section->sh_size, (off_t)section->sh_offset) < 0)
        return false;
    names->size = section->sh_size;
    return true;
}

bool macro_library_is(const char *path, bool *ret_reads_all) {
    if (!text_ends_with(path, ".so"))
        return false;
    AUTO(fd) int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    AUTO(buffer) struct buffer table = {0};
    if (elf_find_section(fd, read_symbol_names, &table) <= 0)
        return false;
    struct span names = buffer_span(&table);
    if (!span_contains(names, "__rustc_proc_macro_decls_"))
        return false;
    /* No call shows a walk through all variables, but a macro that can make one imports the array,
     * or the standard library's function for it. */
    static const char array[] = "\0environ";
    *ret_reads_all = memmem(names.data, names.size, array, sizeof(array)) ||
                     span_contains(names, "3env4vars") || span_contains(names, "3env7vars_os");
    /* What asks for the host or the user must stay on this machine, as such a run does. */
    for (const char *name = NULL; (name = strings_next(names, name));)
        *ret_reads_all |= text_matches_any(name, machine_functions);
    return true;
}

bool macro_library_can_stat_descriptor(const char *path) {
    AUTO(fd) int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return elf_section_has(fd, ".strtab", (const char *[]){"4File8metadata", NULL}) != 0;
}
