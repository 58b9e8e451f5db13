#include "libs/preload/exec_calls.h"

#include <alloca.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "libs/preload/image.h"
#include "libs/preload/old_dlsym.h"

static __typeof__(execve) *next_execve;
static __typeof__(execvpe) *next_execvpe;
static __typeof__(posix_spawn) *next_posix_spawn;
static __typeof__(posix_spawnp) *next_posix_spawnp;

__attribute__((weak)) void *exec_call_find_next(const char *name) {
    return dlsym(RTLD_NEXT, name);
}

__attribute__((constructor)) static void resolve(void) {
    if (next_execve)
        return;
    next_execvpe = exec_call_find_next("execvpe");
    next_posix_spawn = exec_call_find_next("posix_spawn");
    next_posix_spawnp = exec_call_find_next("posix_spawnp");
    next_execve = exec_call_find_next("execve");
}

int exec_call_pass_on(struct exec_call call) {
    resolve();
    if (!call.spawns)
        return (call.searches ? next_execvpe : next_execve)(call.file, call.argv, call.envp);
    return (call.searches ? next_posix_spawnp : next_posix_spawn)(
        call.pid, call.file, call.actions, call.attributes, call.argv, call.envp);
}

size_t exec_count_words(char *const *words) {
    size_t count = 0;
    while (words && words[count])
        count++;
    return count;
}

bool exec_call_locate(const struct exec_call *call, char *ret) {
    return call->file && (call->searches ? image_search_path(call->file, ret)
                                         : memccpy(ret, call->file, '\0', PATH_MAX) != NULL);
}

EXPORT int execve(const char *path, char *const argv[], char *const envp[]) {
    return exec_call_handle((struct exec_call){path, argv, .envp = envp});
}

EXPORT int execv(const char *path, char *const argv[]) {
    return exec_call_handle((struct exec_call){path, argv, .envp = environ});
}

EXPORT int execvpe(const char *file, char *const argv[], char *const envp[]) {
    return exec_call_handle((struct exec_call){file, argv, envp, .searches = true});
}

EXPORT int execvp(const char *file, char *const argv[]) {
    return exec_call_handle((struct exec_call){file, argv, environ, .searches = true});
}

EXPORT int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *file_actions,
                       const posix_spawnattr_t *attrp, char *const argv[], char *const envp[]) {
    return exec_call_handle(
        (struct exec_call){path, argv, envp, false, true, pid, file_actions, attrp});
}

EXPORT int posix_spawnp(pid_t *pid, const char *file,
                        const posix_spawn_file_actions_t *file_actions,
                        const posix_spawnattr_t *attrp, char *const argv[], char *const envp[]) {
    return exec_call_handle(
        (struct exec_call){file, argv, envp, true, true, pid, file_actions, attrp});
}

static int make_listed_call(struct exec_call call, bool takes_environment, const char *first,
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
    return exec_call_handle(call);
}

/* `takes_environment` is whether one follows the arguments. */
#define DEFINE_LISTED(name, path, does_search, takes_environment)     \
    EXPORT int name(const char *path, const char *arg, ...) {         \
        va_list rest;                                                 \
        va_start(rest, arg);                                          \
        struct exec_call call = {path, .searches = (does_search)};    \
        int r = make_listed_call(call, takes_environment, arg, rest); \
        va_end(rest);                                                 \
        return r;                                                     \
    }

DEFINE_LISTED(execl, path, false, false)
DEFINE_LISTED(execle, path, false, true)
DEFINE_LISTED(execlp, file, true, false)
