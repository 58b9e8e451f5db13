#include "services/cache/tools/identity.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "libs/heap_ledger/allocators.h"
#include "services/cache/action/elf.h"
#include "services/cache/tools/c/marks.h"
#include "services/cache/tools/lookup.h"
#include "services/cache/tools/names.h"
#include "services/cache/tools/variables.h"

#define FAKEROOT_LIBRARY "libfakeroot*"
#define BASH "GNU bash, version"

/* Not date, stat, ls or du, which print times. What cp and touch do to a file's times
 * is observed. */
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
    {WORDS("sh", "bash", "dash"), WORDS(BASH, "Syntax error: %s"), ROLE_SHELL},
    {coreutils, WORDS("GNU coreutils"), ROLE_UTILITY},
    {WORDS("nm"), WORDS(BINUTILS_MARK), ROLE_UTILITY},
    {WORDS("cpp"), WORDS(GCC_DRIVER_MARK), ROLE_UTILITY},
    {WORDS("grep"), WORDS("GNU grep"), ROLE_UTILITY},
    {WORDS("sed"), WORDS("GNU sed"), ROLE_UTILITY},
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

enum tool_id identity_of_tool(const char *image) {
    enum tool_id named = tool_id_named(image);
    if (named == TOOL_NONE || has_mark(image, tool_with_id(named)->marks))
        return named;
    for (enum tool_id id = 0; id < TOOL_COUNT; id++)
        if (tool_set_has(tool_with_id(named)->namesakes, id) &&
            has_mark(image, tool_with_id(id)->marks))
            return id;
    return TOOL_NONE;
}

enum role identity_of_other_program(const char *image) {
    if (tool_id_named(image) != TOOL_NONE)
        return ROLE_UNKNOWN;
    char name[NAME_MAX + 1];
    find_plain_name(image, name);
    for (size_t i = 0; i < ARRAY_SIZE(others); i++)
        if (text_matches_any(name, others[i].names))
            return has_mark(image, others[i].marks) ? others[i].role : ROLE_UNKNOWN;
    return ROLE_UNKNOWN;
}

bool identity_is_launcher(const char *image) {
    return text_matches(path_basename(image), "kiln-cc") &&
           has_mark(image, WORDS("usage: kiln-cc TOOL ARGS"));
}

bool identity_is_bash(const char *image) {
    return has_mark(image, WORDS(BASH));
}

bool identity_is_gnu_make(const char *image) {
    return text_ends_with(image, "make") && has_mark(image, WORDS("GNU Make %s"));
}

bool identity_is_fakeroot(const char *library) {
    return text_matches(path_basename(library), FAKEROOT_LIBRARY) &&
           has_mark(library, WORDS(FAKEROOT_VARIABLE));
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
        {FAKEROOT_LIBRARY, FAKEROOT_VARIABLE},
        {"libnss_*", "_nss_"},
        {"*", "gconv_init"},
    };
    /* People preload allocators for speed. */
    const char *allocator_mark = allocator_mark_of_library(path_basename(library));
    if (allocator_mark)
        return has_mark(library, WORDS(allocator_mark));
    for (size_t i = 0; i < ARRAY_SIZE(plugins); i++)
        if (text_matches(path_basename(library), plugins[i].name))
            return has_mark(library, WORDS(plugins[i].mark));
    return false;
}
