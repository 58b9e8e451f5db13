#include "services/cache/observer/identity.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "services/cache/action/elf.h"
#include "services/cache/action/program.h"

#define MARKS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define GCC_DRIVER "spec failure: unrecognized spec option"
#define GCC_COMPILER "6toplev4main", "GGC heuristics: "
#define BASH "GNU bash, version"
#define BINUTILS "%s: supported targets:"
#define ARCHIVERS MARKS(BINUTILS, "OVERVIEW: LLVM Archiver", "%s: Cannot find plugin")
/* Each of rustup's proxies is rustup itself. */
#define RUST MARKS("librustc_driver", "RUSTUP_UPDATE_ROOT")

static const char *const *const tool_marks[] = {
    [PROGRAM_DRIVER] = MARKS(GCC_DRIVER, "5clang6driver6Driver", "clang LLVM compiler"),
    [PROGRAM_GCC_COMPILER] = MARKS(GCC_COMPILER),
    [PROGRAM_LINKER] = MARKS("GNU ld %s", "GNU gold (%s)", "lld is a generic driver",
                             "mold: supported targets", "lld-wrapper: "),
    [PROGRAM_ARCHIVER] = ARCHIVERS,
    [PROGRAM_RANLIB] = ARCHIVERS,
    [PROGRAM_RUSTC] = RUST,
    [PROGRAM_RUSTUP] = RUST,
    [PROGRAM_HELPER] = MARKS("GNU assembler %s", "collect2 version", "-fltrans-output-list=",
                             GCC_COMPILER, BINUTILS, "llvm-objcopy, compatible with"),
};

/* Not date, stat, ls or du, which print times. What cp and touch do to a file's times is observed.
 */
static const char *const coreutils[] = {
    "[",    "basename", "cat",      "chmod", "cp",     "cut",   "dirname", "echo", "env",
    "expr", "false",    "head",     "mkdir", "mktemp", "mv",    "nice",    "od",   "printf",
    "pwd",  "readlink", "realpath", "rm",    "rmdir",  "sleep", "sort",    "tail", "tee",
    "test", "touch",    "tr",       "true",  "uname",  "uniq",  "wc",      NULL,
};

static const struct {
    const char *const *names;
    const char *const *marks;
    enum role role;
} others[] = {
    {MARKS("sh", "bash", "dash"), MARKS(BASH, "Syntax error: %s"), ROLE_SHELL},
    {coreutils, MARKS("GNU coreutils"), ROLE_UTILITY},
    {MARKS("nm", "strip"), MARKS(BINUTILS), ROLE_UTILITY},
    /* gcc's other drivers, and its compiler for Fortran. That for Ada records mtimes. */
    {MARKS("cpp", "gfortran", "f951"), MARKS(GCC_DRIVER, GCC_COMPILER), ROLE_UTILITY},
    {MARKS("grep"), MARKS("GNU grep"), ROLE_UTILITY},
    {MARKS("sed"), MARKS("GNU sed"), ROLE_UTILITY},
};

static bool has_mark(const char *path, const char *const *marks) {
    AUTO(fd) int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return elf_section_has(fd, ".dynstr", marks) > 0 || elf_section_has(fd, ".rodata", marks) > 0;
}

/* Without a target before it, or a version after it. */
static void find_plain_name(const char *image, char *ret) {
    const char *name = path_basename(image);
    size_t end = strnlen(name, NAME_MAX);
    const char *version = strrchr(name, '-');
    if (version && !version[1 + strspn(version + 1, ".0123456789")])
        end = (size_t)(version - name);
    size_t start = end;
    while (start > 0 && name[start - 1] != '-')
        start--;
    *(char *)mempcpy(ret, name + start, end - start) = '\0';
}

enum role identity_of_program(const char *image) {
    enum program program = program_of(image);
    if (program != PROGRAM_FOREIGN)
        return has_mark(image, tool_marks[program]) ? ROLE_TOOL : ROLE_UNKNOWN;
    char name[NAME_MAX + 1];
    find_plain_name(image, name);
    for (size_t i = 0; i < ARRAY_SIZE(others); i++)
        if (text_matches_any(name, others[i].names))
            return has_mark(image, others[i].marks) ? others[i].role : ROLE_UNKNOWN;
    return ROLE_UNKNOWN;
}

bool identity_is_launcher(const char *image) {
    return text_matches(path_basename(image), "kiln-cc") &&
           has_mark(image, MARKS("usage: kiln-cc TOOL ARGS"));
}

bool identity_is_bash(const char *image) {
    return has_mark(image, MARKS(BASH));
}

bool identity_is_gnu_make(const char *image) {
    return text_ends_with(image, "make") && has_mark(image, MARKS("GNU Make %s"));
}

bool identity_is_standard_plugin(const char *library) {
    static const struct {
        const char *name;
        const char *mark;
    } plugins[] = {
        {"liblto_plugin.so*", "-pass-through="},
        {"LLVMgold*", "LLVM gold plugin"},
        {"libdep.so", "__.LIBDEP"},
        /* For mold's threads. */
        {"libtbb*", "TBB"},
        {"libomp.so*", "__kmpc_"},
        {"libiomp5.so*", "__kmpc_"},
        /* Allocators, which people preload for speed. */
        {"libjemalloc*", "mallctl"},
        {"libmimalloc*", "mi_malloc"},
        {"libtcmalloc*", "tc_malloc"},
        {"libnss_*", "_nss_"},
        {"*", "gconv_init"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(plugins); i++)
        if (text_matches(path_basename(library), plugins[i].name))
            return has_mark(library, MARKS(plugins[i].mark));
    return false;
}
