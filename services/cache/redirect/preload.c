/* The library that every process of `kiln build` preloads. It stands in for the functions that
 * execute a program, and carries out plan.h.
 *
 * `system` and `popen` need no stand-in: their shell loads this library too. */
#include <alloca.h>
#include <dlfcn.h>
#include <errno.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "libs/base/text.h"
#include "libs/build_log/session.h"
#include "services/cache/redirect/plan.h"

#define EXPORT __attribute__((visibility("default")))

enum {
    /* The copies are on the stack, which may be a thread's. Past these a call is left alone. */
    MAX_WORDS = 1 << 17,
    MAX_PRELOAD_BYTES = 1 << 15,
};

static struct redirection redirection;
/* A program may clear its environment, or overwrite it. */
static char values[3][PATH_MAX];
static char directory_entry[sizeof(BUILD_DIR_VARIABLE "=") + PATH_MAX];

static __typeof__(execve) *next_execve;
static __typeof__(execvpe) *next_execvpe;
static __typeof__(posix_spawn) *next_posix_spawn;
static __typeof__(posix_spawnp) *next_posix_spawnp;

/* Not getenv: a shell has one of its own, which is not ready yet. */
static const char *keep_value(const char *prefix, char *room) {
    for (char **entry = environ; entry && *entry; entry++) {
        const char *value = text_after(*entry, prefix);
        if (value && strlen(value) < PATH_MAX)
            return memcpy(room, value, strlen(value) + 1);
    }
    return NULL;
}

__attribute__((constructor)) static void start(void) {
    if (next_execve)
        return;
    redirection.directory = keep_value(BUILD_DIR_VARIABLE "=", values[0]);
    redirection.launcher = keep_value(BUILD_LAUNCHER_VARIABLE "=", values[1]);
    redirection.library = keep_value(BUILD_LIBRARY_VARIABLE "=", values[2]);
    stpcpy(stpcpy(directory_entry, BUILD_DIR_VARIABLE "="), values[0]);
    next_execvpe = dlsym(RTLD_NEXT, "execvpe");
    next_posix_spawn = dlsym(RTLD_NEXT, "posix_spawn");
    next_posix_spawnp = dlsym(RTLD_NEXT, "posix_spawnp");
    next_execve = dlsym(RTLD_NEXT, "execve");
}

struct call {
    const char *file;
    char *const *argv;
    char *const *envp;
    bool searches;
    /* Of posix_spawn. */
    bool spawns;
    pid_t *pid;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

static int pass_on(struct call call) {
    if (!call.spawns)
        return (call.searches ? next_execvpe : next_execve)(call.file, call.argv, call.envp);
    return (call.searches ? next_posix_spawnp : next_posix_spawn)(
        call.pid, call.file, call.actions, call.attributes, call.argv, call.envp);
}

static size_t count_words(char *const *words) {
    size_t count = 0;
    while (words && words[count])
        count++;
    return count;
}

/* `ret` has room for two more than `envp` has. */
static void copy_environment(char *const *envp, bool names_build, char *preload, char **ret) {
    for (; envp && *envp; envp++) {
        names_build &= !text_after(*envp, BUILD_DIR_VARIABLE "=");
        if (!text_after(*envp, PRELOAD_PREFIX) || strlen(*envp) >= MAX_PRELOAD_BYTES)
            *ret++ = *envp;
        else if (plan_remove_library(memcpy(preload, *envp, strlen(*envp) + 1),
                                     redirection.library))
            *ret++ = preload;
    }
    if (names_build)
        *ret++ = directory_entry;
    *ret = NULL;
}

static size_t preload_size(char *const *envp) {
    size_t size = 1;
    for (; envp && *envp; envp++)
        if (text_after(*envp, PRELOAD_PREFIX) && strlen(*envp) < MAX_PRELOAD_BYTES)
            size += strlen(*envp);
    return size;
}

static int carry_out(struct call call, enum plan plan, char *path) {
    size_t argument_count = plan == PLAN_REDIRECT ? count_words(call.argv) : 0;
    size_t variable_count = count_words(call.envp);
    if (argument_count + variable_count > MAX_WORDS)
        return pass_on(call);
    char **envp = alloca((variable_count + 2) * sizeof(*envp));
    copy_environment(call.envp, plan == PLAN_REDIRECT, alloca(preload_size(call.envp)), envp);
    call.envp = envp;
    if (plan != PLAN_REDIRECT)
        return pass_on(call);
    char **argv = alloca((argument_count + 4) * sizeof(*argv));
    argv[0] = "kiln-cc";
    argv[1] = PROGRAM_FLAG;
    argv[2] = path;
    memcpy(argv + 3, call.argv, (argument_count + 1) * sizeof(*argv));
    struct call redirected = call;
    redirected.file = redirection.launcher;
    redirected.argv = argv;
    redirected.searches = false;
    /* Such as for arguments that are now just too long. */
    return pass_on(redirected) == 0 ? 0 : pass_on(call);
}

static int make_call(struct call call) {
    start();
    char path[PATH_MAX];
    int saved = errno;
    bool is_found = redirection.directory && redirection.launcher && redirection.library &&
                    call.file &&
                    (call.searches ? plan_search_path(call.file, path)
                                   : memccpy(path, call.file, '\0', sizeof(path)) != NULL);
    enum plan plan = is_found ? plan_for(&redirection, path, call.argv) : PLAN_AS_IT_IS;
    /* To the launcher, a name without a slash is one to search for. */
    if (plan == PLAN_REDIRECT && !strchr(path, '/'))
        plan = PLAN_AS_IT_IS;
    errno = saved;
    return plan == PLAN_AS_IT_IS ? pass_on(call) : carry_out(call, plan, path);
}

EXPORT int execve(const char *path, char *const argv[], char *const envp[]) {
    return make_call((struct call){path, argv, .envp = envp});
}

EXPORT int execv(const char *path, char *const argv[]) {
    return make_call((struct call){path, argv, .envp = environ});
}

EXPORT int execvpe(const char *file, char *const argv[], char *const envp[]) {
    return make_call((struct call){file, argv, envp, .searches = true});
}

EXPORT int execvp(const char *file, char *const argv[]) {
    return make_call((struct call){file, argv, environ, .searches = true});
}

EXPORT int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *file_actions,
                       const posix_spawnattr_t *attrp, char *const argv[], char *const envp[]) {
    return make_call((struct call){path, argv, envp, false, true, pid, file_actions, attrp});
}

EXPORT int posix_spawnp(pid_t *pid, const char *file,
                        const posix_spawn_file_actions_t *file_actions,
                        const posix_spawnattr_t *attrp, char *const argv[], char *const envp[]) {
    return make_call((struct call){file, argv, envp, true, true, pid, file_actions, attrp});
}

static int make_listed_call(struct call call, bool takes_environment, const char *first,
                            va_list rest) {
    va_list counted;
    va_copy(counted, rest);
    size_t count = 1;
    for (const char *word = first; word; word = va_arg(counted, const char *))
        count++;
    va_end(counted);
    const char **argv = alloca(count * sizeof(*argv));
    argv[0] = first;
    for (size_t i = 1; i < count; i++)
        argv[i] = va_arg(rest, const char *);
    call.argv = (char *const *)argv;
    call.envp = takes_environment ? va_arg(rest, char *const *) : environ;
    return make_call(call);
}

/* `takes_environment` is whether one follows the arguments. */
#define DEFINE_LISTED(name, path, does_search, takes_environment)     \
    EXPORT int name(const char *path, const char *arg, ...) {         \
        va_list rest;                                                 \
        va_start(rest, arg);                                          \
        struct call call = {path, .searches = (does_search)};         \
        int r = make_listed_call(call, takes_environment, arg, rest); \
        va_end(rest);                                                 \
        return r;                                                     \
    }

DEFINE_LISTED(execl, path, false, false)
DEFINE_LISTED(execle, path, false, true)
DEFINE_LISTED(execlp, file, true, false)
