#include "services/cache/observer/libraries.h"

#include <fcntl.h>
#include <string.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "services/cache/action/elf.h"
#include "services/cache/action/loader_cache.h"
#include "services/cache/tools/identity.h"

void libraries_cleanup(struct libraries *libraries) {
    buffer_cleanup(&libraries->sought);
    buffer_cleanup(&libraries->standard);
    buffer_cleanup(&libraries->preloaded);
}

static bool has_name(const struct buffer *list, const char *name) {
    return list->size > 0 && name_list_has((const char *)list->data, name);
}

static void add_name(void *list, const char *path) {
    const char *name = path_basename(path);
    if (*name && !has_name(list, name))
        buffer_printf(list, "%s/", name);
}

void libraries_add_sought(struct libraries *libraries, const char *path) {
    add_name(&libraries->sought, path);
}

void libraries_add_preloaded(struct libraries *libraries, struct span list) {
    AUTO(memory) char *copy = strndup(list.data, list.size);
    libraries->preloaded.failed |= !copy;
    for (char *rest = copy, *path; (path = strsep(&rest, ": \t\n"));)
        add_name(&libraries->preloaded, path);
}

/* A plugin's use of these shows in its own imports. */
static bool is_runtime(const char *path) {
    static const char *const names[] = {
        "libc.so*",     "libm.so*",      "libdl.so*", "librt.so*", "libpthread.so*",
        "libgcc_s.so*", "libstdc++.so*", "libc++*",   "ld-linux*", NULL};
    return text_matches_any(path_basename(path), names);
}

bool libraries_is_plugin(struct libraries *libraries, const char *path, const char *file,
                         bool is_late) {
    const char *name = path_basename(path);
    if (is_runtime(path) || !(is_late || has_name(&libraries->preloaded, name)))
        return false;
    if (!has_name(&libraries->standard, name) && !identity_is_standard_plugin(file))
        return true;
    AUTO(fd) int fd = open(file, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    elf_visit_needed(fd, add_name, &libraries->standard);
    return false;
}

static bool is_inquisitive_symbol(const char *name) {
    static const char *const functions[] = {
        "time",         "ftime",        "times",     "clock",      "clock_gettime*",
        "gettimeofday", "timespec_get", "getrandom", "getentropy", "arc4random*",
        "stat",         "stat64",       "statx",     "lstat*",     "fstat",
        "fstat64",      "fstatat*",     "__xstat*",  "__lxstat*",  "__fxstat*",
        "access",       "faccessat",    NULL,
    };
    return text_matches_any(name, functions) || strstr(name, "_clock3now") ||
           strstr(name, "random_device") || strstr(name, "10filesystem") ||
           strstr(name, "3sys2fs6status");
}

bool library_is_inquisitive(const char *file) {
    AUTO(fd) int fd = open(file, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return elf_has_dynamic_name(fd, is_inquisitive_symbol) != 0;
}

bool library_can_ask(const char *file) {
    AUTO(fd) int fd = open(file, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return !text_after(path_basename(file), "libc.so.") &&
           elf_section_has(fd, ".dynstr",
                           (const char *[]){"stat", "fts", "ftw", "sysinfo", "sysconf", "avphys",
                                            "times", "syscall", "dlsym", NULL}) != 0;
}
