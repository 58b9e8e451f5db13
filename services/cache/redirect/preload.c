/* The library that every process of `kiln build` preloads. It carries out plan.h. */
#include <alloca.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "libs/base/text.h"
#include "libs/build_log/session.h"
#include "libs/preload/exec_calls.h"
#include "services/cache/redirect/plan.h"

static struct redirection redirection;
/* A program may clear its environment, or overwrite it. */
static char values[3][PATH_MAX];
static char directory_entry[sizeof(BUILD_DIR_VARIABLE "=") + PATH_MAX];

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
    if (*directory_entry)
        return;
    redirection.directory = keep_value(BUILD_DIR_VARIABLE "=", values[0]);
    redirection.launcher = keep_value(BUILD_LAUNCHER_VARIABLE "=", values[1]);
    redirection.library = keep_value(BUILD_LIBRARY_VARIABLE "=", values[2]);
    stpcpy(stpcpy(directory_entry, BUILD_DIR_VARIABLE "="), values[0]);
}

/* `ret` has room for two more than `envp` has. */
static void copy_environment(char *const *envp, bool names_build, char *preload, char **ret) {
    for (; envp && *envp; envp++) {
        names_build &= !text_after(*envp, BUILD_DIR_VARIABLE "=");
        if (!text_after(*envp, PRELOAD_PREFIX) || strlen(*envp) >= MAX_PRELOAD_BYTES)
            *ret++ = *envp;
        else if (preload_list_remove(memcpy(preload, *envp, strlen(*envp) + 1),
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

static int carry_out(struct exec_call call, enum plan plan, char *path) {
    size_t argument_count = plan == PLAN_REDIRECT ? exec_count_words(call.argv) : 0;
    size_t variable_count = exec_count_words(call.envp);
    if (argument_count + variable_count > MAX_WORDS)
        return exec_call_pass_on(call);
    char **envp = alloca((variable_count + 2) * sizeof(*envp));
    copy_environment(call.envp, plan == PLAN_REDIRECT, alloca(preload_size(call.envp)), envp);
    call.envp = envp;
    if (plan != PLAN_REDIRECT)
        return exec_call_pass_on(call);
    char **argv = alloca((argument_count + 4) * sizeof(*argv));
    argv[0] = "kiln-cc";
    argv[1] = PROGRAM_FLAG;
    argv[2] = path;
    memcpy(argv + 3, call.argv, (argument_count + 1) * sizeof(*argv));
    struct exec_call redirected = call;
    redirected.file = redirection.launcher;
    redirected.argv = argv;
    redirected.searches = false;
    /* Such as for arguments that are now just too long. */
    return exec_call_pass_on(redirected) == 0 ? 0 : exec_call_pass_on(call);
}

int exec_call_handle(struct exec_call call) {
    start();
    char path[PATH_MAX];
    int saved = errno;
    bool is_found = redirection.directory && redirection.launcher && redirection.library &&
                    exec_call_locate(&call, path);
    enum plan plan = is_found ? plan_for(&redirection, path, call.argv) : PLAN_AS_IT_IS;
    /* To the launcher, a name without a slash is one to search for. */
    if (plan == PLAN_REDIRECT && !strchr(path, '/'))
        plan = PLAN_AS_IT_IS;
    errno = saved;
    return plan == PLAN_AS_IT_IS ? exec_call_pass_on(call) : carry_out(call, plan, path);
}
