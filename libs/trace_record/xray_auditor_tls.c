/* Gives a program back the thread-local storage that the auditor costs it.
 *
 * A loader that has seen LD_AUDIT fixes the size of static thread-local storage before it knows the
 * program's libraries. It then refuses one that needs much, such as jemalloc or ThreadSanitizer.
 *
 * 1. The auditor adds up what the libraries need, as the loader maps them.
 * 2. If that is more than there is to spare, it executes the program again, with a tunable that
 *    reserves enough. None of the program's code has run yet.
 * 3. The new auditor takes the tunable out of the environment. */
#include <fcntl.h>
#include <link.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/auxv.h>

#include "libs/trace_record/program_link.h"

#define EXPORT __attribute__((visibility("default")))
#define OWN_FILE "/proc/self/exe"
/* The loader reads every GLIBC_TUNABLES, and skips the first name, which marks this one. */
#define TUNABLE_PREFIX "GLIBC_TUNABLES=kiln.witness=1:glibc.rtld.optional_static_tls="

enum {
    /* The loader keeps 1,664 bytes and more. */
    SPARE_BYTES = 1024,
    MAX_SEGMENTS = 32,
};

static char **variables;
static size_t variable_count;
static size_t reserved_bytes, needed_bytes;
static bool has_started;

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* The list keeps its length, since programs find the auxiliary vector behind it. */
__attribute__((constructor)) static void take_tunable(int argc, char **argv, char **envp) {
    variables = envp;
    while (envp[variable_count])
        variable_count++;
    if (variable_count == 0 || !starts_with(envp[variable_count - 1], TUNABLE_PREFIX))
        return;
    char **last = &envp[--variable_count];
    for (const char *digit = *last + strlen(TUNABLE_PREFIX); *digit; digit++)
        reserved_bytes = reserved_bytes * 10 + (size_t)(*digit - '0');
    /* bash writes to its environment's strings. */
    static char spent[] = PROGRAM_LINKS_VARIABLE "_SPENT=";
    *last = spent;
}

static size_t storage_of(const char *library) {
    int fd = open(library, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    ElfW(Ehdr) header;
    ElfW(Phdr) segments[MAX_SEGMENTS];
    ssize_t size = pread(fd, &header, sizeof(header), 0) == sizeof(header)
                       ? pread(fd, segments, sizeof(segments), (off_t)header.e_phoff)
                       : 0;
    close(fd);
    for (ssize_t i = 0; i < size / (ssize_t)sizeof(*segments) && i < header.e_phnum; i++)
        if (segments[i].p_type == PT_TLS)
            return segments[i].p_memsz + segments[i].p_align;
    return 0;
}

/* As the kernel gave them: `ld.so PROGRAM` drops its own from argv. Returns NULL on failure. */
static char **read_arguments(void) {
    FILE *file = fopen("/proc/self/cmdline", "re");
    if (!file)
        return NULL;
    char **arguments = NULL;
    for (size_t count = 0, size = 0;; count++) {
        char **longer = realloc(arguments, (count + 1) * sizeof(*arguments));
        if (!longer)
            free(arguments);
        arguments = longer;
        if (!arguments)
            break;
        arguments[count] = NULL;
        if (getdelim(&arguments[count], &size, '\0', file) < 0) {
            arguments[count] = NULL;
            break;
        }
    }
    fclose(file);
    return arguments;
}

/* The name by which the program was started, unless that is a script's. `room` has PATH_MAX. */
static const char *own_path(char *room) {
    const char *path = (const char *)getauxval(AT_EXECFN);
    struct stat named, running;
    if (path && stat(path, &named) == 0 && stat(OWN_FILE, &running) == 0 &&
        named.st_dev == running.st_dev && named.st_ino == running.st_ino)
        return path;
    return realpath(OWN_FILE, room) ?: OWN_FILE;
}

static void restart(void) {
    char path[PATH_MAX], tunable[sizeof(TUNABLE_PREFIX "18446744073709551615")];
    snprintf(tunable, sizeof(tunable), TUNABLE_PREFIX "%zu", needed_bytes);
    char **envp = calloc(variable_count + 2, sizeof(*envp));
    char **argv = read_arguments();
    if (envp && argv) {
        memcpy(envp, variables, variable_count * sizeof(*envp));
        envp[variable_count] = tunable;
        execve(own_path(path), argv, envp);
    }
    /* The libraries may yet fit. */
    has_started = true;
    free(envp);
    free(argv);
}

/* The program's own storage is counted by the loader, and its name is empty. */
EXPORT unsigned la_objopen(struct link_map *map, Lmid_t lmid, uintptr_t *cookie) {
    if (has_started || lmid != LM_ID_BASE || !strchr(map->l_name, '/'))
        return 0;
    needed_bytes += storage_of(map->l_name);
    if (needed_bytes > reserved_bytes + SPARE_BYTES)
        restart();
    return 0;
}

/* What is loaded after this comes from dlopen, when the program has begun. */
EXPORT void la_activity(uintptr_t *cookie, unsigned flag) {
    has_started |= flag == LA_ACT_CONSISTENT && needed_bytes > 0;
}
