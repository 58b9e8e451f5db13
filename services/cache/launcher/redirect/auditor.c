/* What glibc's loader runs first in a program whose parent could make no plan: see plan.h.
 *
 * It audits nothing. It makes the plan, and executes the program again, of which no code has run
 * yet. It does so even for a bare plan, since a loader that has seen LD_AUDIT leaves too little
 * thread-local storage for ThreadSanitizer or jemalloc.
 *
 * It leaves a program alone that something else has a hold on: an emulator, from which the exec
 * would escape, or a debugger, which has set its breakpoints. */
#include <alloca.h>
#include <elf.h>
#include <fcntl.h>
#include <string.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "libs/preload/exec_calls.h"
#include "services/cache/launcher/redirect/environment.h"
#include "services/cache/launcher/redirect/freestanding.h"
#include "services/cache/launcher/redirect/plan.h"
#include "services/cache/launcher/redirect/start.h"

#define OWN_FILE "/proc/self/exe"

enum {
    /* In /proc/self/stat. The environment's start and end follow the arguments'. */
    ARGUMENTS_START_FIELD = 48,
    STATUS_BYTES = 2048,
};

/* fd_cleanup asks for it. */
int *__errno_location(void) {
    static int unused;
    return &unused;
}

static bool read_start(const char *path, char *ret, size_t size) {
    AUTO(fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : pread(fd, ret, size - 1, 0);
    ret[length < 0 ? 0 : length] = '\0';
    return length > 0;
}

/* Where the kernel put the strings of the arguments and of the environment. */
struct strings {
    char *arguments, *arguments_end, *variables, *variables_end;
};

static bool find_strings(struct strings *ret) {
    char text[STATUS_BYTES];
    const char *at = read_start("/proc/self/stat", text, sizeof(text)) ? strrchr(text, ')') : NULL;
    uintptr_t values[4] = {0};
    for (size_t field = 2; at && *at; at++) {
        size_t index = field - ARGUMENTS_START_FIELD;
        if (*at == ' ')
            field++;
        else if (index < ARRAY_SIZE(values))
            values[index] = values[index] * 10 + (uintptr_t)(*at - '0');
    }
    *ret = (struct strings){(char *)values[0], (char *)values[1], (char *)values[2],
                            (char *)values[3]};
    return ret->arguments;
}

static char *put_field(char *end, const char *status, const char *name) {
    const char *found = strstr(status, name);
    const char *value = found ? found + strlen(name) : "";
    return mempcpy(end, value, strspn(value, "0123456789"));
}

/* A tracer of a whole tree, such as `strace -f`, does not mind one more exec. */
static bool is_traced_by_parent(void) {
    char status[STATUS_BYTES], path[sizeof("/proc/4194304/task/4194304")];
    if (!read_start("/proc/self/status", status, sizeof(status)))
        return true;
    char *end = put_field(stpcpy(path, "/proc/"), status, "\nPPid:\t");
    *put_field(stpcpy(end, "/task/"), status, "\nTracerPid:\t") = '\0';
    return access(path, F_OK) == 0;
}

static uintptr_t auxiliary_value(char **envp, uintptr_t type) {
    for (const uintptr_t *pair = (uintptr_t *)(envp + words_count(envp) + 1); *pair; pair += 2)
        if (*pair == type)
            return pair[1];
    return 0;
}

/* The loader has dropped its own options from argv, but their strings are still there. */
static void list_arguments(const struct strings *strings, char **ret) {
    for (char *at = strings->arguments; at < strings->arguments_end; at += strlen(at) + 1)
        *ret++ = at;
    *ret = NULL;
}

static size_t count_arguments(const struct strings *strings) {
    size_t count = 0;
    for (const char *at = strings->arguments; at < strings->arguments_end; at++)
        count += !*at;
    return count;
}

/* Turns what the kernel made of the parent's call back into that call. Returns false for what
 * binfmt_misc has started, whose interpreter may have been given more than arguments. */
static bool recover_call(struct start *start) {
    struct stat named, running;
    char head[sizeof("#!")];
    /* A descriptor was executed and closed, or the file is gone. */
    if (stat(start->path, &named) < 0)
        start->path = OWN_FILE;
    else if (stat(OWN_FILE, &running) < 0)
        return false;
    else if (!file_is_same(&named, &running)) {
        if (!read_start(start->path, head, sizeof(head)) || strcmp(head, "#!") != 0)
            return false;
        /* The interpreters and their options come before the script's name. */
        while (*start->argv && strcmp(*start->argv, start->path) != 0)
            start->argv++;
    }
    return *start->argv;
}

static int execute(const struct start *start, const char *launcher, char *const *argv,
                   char *const *envp) {
    return (int)RAW_SYSCALL(SYS_execve, launcher ?: start->path, argv, envp);
}

__attribute__((constructor)) static void restart(int argc, char **argv, char **envp) {
    struct redirection redirection;
    struct strings strings;
    if (!environment_read(envp, &redirection) || !find_strings(&strings))
        return;
    /* An emulator makes its guest a stack of its own. */
    if (*envp < strings.variables || *envp >= strings.variables_end || is_traced_by_parent())
        return;
    struct start start = {(const char *)auxiliary_value(envp, AT_EXECFN),
                          argv,
                          envp,
                          .run = execute,
                          .parent_pid = getppid(),
                          .is_noted_late = true};
    char loader[PATH_MAX] = "";
    if (!auxiliary_value(envp, AT_BASE)) {
        /* It is `ld.so PROGRAM`. */
        size_t count = count_arguments(&strings);
        if (count > MAX_WORDS ||
            RAW_SYSCALL(SYS_readlinkat, AT_FDCWD, OWN_FILE, loader, sizeof(loader) - 1) < 0)
            return;
        char **arguments = alloca((count + 1) * sizeof(*arguments));
        list_arguments(&strings, arguments);
        start.path = loader;
        start.argv = arguments;
    } else if (!start.path || !recover_call(&start)) {
        return;
    }
    enum plan plan = plan_for(&redirection, start.path, start.argv, envp);
    /* Whatever the file looks like, glibc is loading it. */
    start_by_plan(&start, &redirection, plan == PLAN_AUDIT ? PLAN_PRELOAD : plan);
}
