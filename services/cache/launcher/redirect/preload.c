/* The library's start, and the exec and posix_spawn families. */
#include "services/cache/launcher/redirect/preload.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "libs/preload/exec_calls.h"
#include "libs/preload/image.h"
#include "services/cache/launcher/redirect/environment.h"
#include "services/cache/launcher/redirect/plan.h"
#include "services/cache/launcher/redirect/wrapped_shell.h"

/* For a program that clears its environment, or overwrites it, and then starts a tool. */
static struct redirection own_build;
static pid_t own_pid;

/* The library is linked to start before all others. So `environ` is not set yet. */
__attribute__((constructor)) static void begin(int argc, char **argv, char **envp) {
    static char values[4 * PATH_MAX];
    if (!environment_read(envp, &own_build))
        return;
    const char **fields[] = {&own_build.directory, &own_build.launcher, &own_build.library,
                             &own_build.auditor};
    char *end = values;
    for (size_t i = 0; i < sizeof(fields) / sizeof(*fields); i++) {
        const char *value = *fields[i];
        *fields[i] = end;
        end = stpcpy(end, value) + 1;
    }
    own_build.is_handed_on = false;
    own_pid = getpid();
    environment_hide_library(&own_build, envp);
    if (!own_build.is_confined)
        wrapped_shell_note_start(own_build.directory, argc, argv, envp);
}

bool preload_find_build(char *const *envp, struct redirection *ret) {
    *ret = own_build;
    bool is_found = environment_read(envp, ret) || own_build.directory;
    ret->is_confined |= own_build.is_confined;
    return is_found;
}

pid_t preload_own_pid(void) {
    return own_pid;
}

const char *preload_log_directory(void) {
    return own_build.is_confined ? NULL : own_build.directory;
}

void preload_note_confinement(void) {
    own_build.is_confined = true;
}

static int pass_on(const struct start *start, const char *launcher, char *const *argv,
                   char *const *envp) {
    struct exec_call call = *(const struct exec_call *)start->context;
    call.file = launcher ?: call.file;
    call.searches &= !launcher;
    call.argv = argv;
    call.envp = envp;
    int r = exec_call_pass_on(call);
    return call.spawns ? -r : -errno;
}

static int follow(const struct exec_call *call, const struct redirection *redirection,
                  const char *path) {
    enum plan plan = plan_for(redirection, path, call->argv, call->envp);
    /* The actions may change directory, and so lead to another file. */
    if (plan == PLAN_PRELOAD && call->actions && *path != '/')
        plan = redirection->is_handed_on ? PLAN_AUDIT : PLAN_BARE;
    struct start start = {path,
                          call->argv,
                          call->envp,
                          pass_on,
                          call,
                          own_pid,
                          .spawned = call->spawns ? call->pid : NULL};
    int r = start_by_plan(&start, redirection, plan);
    return call->spawns ? -r : -1;
}

/* Apart, since the caller's stack may be as small as a signal handler's. */
static __attribute__((noinline)) int search_and_follow(const struct exec_call *call,
                                                       const struct redirection *redirection) {
    char path[PATH_MAX];
    return follow(call, redirection, image_search_path(call->file, path) ? path : "");
}

int exec_call_handle(struct exec_call call) {
    struct redirection redirection;
    if (!call.file || !preload_find_build(call.envp, &redirection))
        return exec_call_pass_on(call);
    pid_t child;
    call.pid = call.pid ?: &child;
    return call.searches ? search_and_follow(&call, &redirection)
                         : follow(&call, &redirection, call.file);
}
