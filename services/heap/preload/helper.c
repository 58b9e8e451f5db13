#include "services/heap/preload/helper.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "libs/preload/exec_calls.h"
#include "libs/preload/list.h"
#include "services/heap/ledger_writer/pages.h"
#include "services/heap/preload/startup.h"

enum {
    MAX_ARGUMENTS = 24,
    STACK_BYTES = 256 * 1024,
};

struct order {
    struct exec_call call;
    bool waits;
    int result;
};

static int find_kiln(char *ret) {
    char dir[PATH_MAX];
    bool has_dir = realpath(startup.library, dir) && path_go_up(dir);
    if (has_dir && path_format(ret, "%s/../bin/kiln", dir) == 0 && image_is_executable(ret))
        return 0;
    return image_search_path("kiln", ret) ? 0 : -ENOENT;
}

/* A process that shares the caller's memory while the caller's thread waits. Its own end raises no
 * signal, since it never executes a program. */
static int go_between(void *context) {
    struct order *order = context;
    int status = 0;
    signal(SIGCHLD, SIG_DFL);
    order->result = -exec_call_pass_on(order->call);
    if (order->result == 0 && order->waits &&
        (waitpid(*order->call.pid, &status, 0) < 0 || status != 0))
        order->result = -EIO;
    return 0;
}

static int spawn(struct order *order) {
    char *stack = pages_new(STACK_BYTES);
    if (!stack)
        return -ENOMEM;
    sigset_t all, original;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &original);
    pid_t id = clone(go_between, stack + STACK_BYTES, CLONE_VM | CLONE_VFORK, order);
    int r = id < 0 ? negative_errno() : order->result;
    if (id > 0)
        waitpid(id, NULL, __WCLONE);
    pthread_sigmask(SIG_SETMASK, &original, NULL);
    pages_free(stack, STACK_BYTES);
    return r;
}

static int run(const char *program, const char *const *arguments, bool waits) {
    /* The profile is on this machine, and `kiln` is no part of it. */
    static const char *const dropped[] = {PRELOAD_PREFIX "*", HEAP_VARIABLE_PREFIX "*",
                                          "KILN_GATEWAY=*", NULL};
    AUTO(memory) char **entries = calloc(exec_count_words(environ) + 1, sizeof(*entries));
    if (!entries)
        return -ENOMEM;
    for (char **entry = environ, **kept = entries; entry && *entry; entry++)
        if (!text_matches_any(*entry, dropped))
            *kept++ = *entry;
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSIGMASK | (waits ? 0 : POSIX_SPAWN_SETSID));
    struct exec_call call = {
        program,    (char *const *)arguments, entries, false, true, &(pid_t){0}, &actions,
        &attributes};
    int r = spawn(&(struct order){call, waits, -ECHILD});
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return r;
}

int helper_run(const char *command, const char *const *flags, bool waits) {
    char program[PATH_MAX], dir[PATH_MAX], process[32];
    snprintf(process, sizeof(process), "--pid=%d", getpid());
    const char *arguments[MAX_ARGUMENTS] = {
        "kiln", "heap", command, path_basename(startup.session), process, "--dir", dir};
    for (size_t count = exec_count_words((char *const *)arguments);
         *flags && count < MAX_ARGUMENTS - 1;)
        arguments[count++] = *flags++;
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    this_thread.is_allocating = true;
    int r = heap_session_find_kiln_dir(startup.session, dir);
    r = r ?: find_kiln(program);
    r = r ?: run(program, arguments, waits);
    this_thread.is_allocating = false;
    pthread_setcancelstate(cancel_state, NULL);
    return r;
}
