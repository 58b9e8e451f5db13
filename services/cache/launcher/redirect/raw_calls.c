/* The library's stand-ins for the functions that execute a descriptor, for `syscall`, and for
 * `prctl`. */
#include <alloca.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/prctl.h>
#include <string.h>
#include <unistd.h>

#include "libs/preload/exec_calls.h"
#include "services/cache/launcher/redirect/freestanding.h"
#include "services/cache/launcher/redirect/plan.h"
#include "services/cache/launcher/redirect/preload.h"

#define DESCRIPTORS "/proc/self/fd/"

typedef long system_call(long number, long a, long b, long c, long d, long e, long f);

struct target {
    long number; /* SYS_execve or SYS_execveat */
    int dir_fd;
    const char *name;
    int flags;
};

static long make_own_call(long number, long a, long b, long c, long d, long e, long f) {
    long r = raw_syscall(number, a, b, c, d, e, f);
    if (r >= 0 || r < -4095)
        return r;
    errno = (int)-r;
    return -1;
}

/* An allocator may call it before this library has started. */
static system_call *next_syscall = make_own_call;
static int (*next_prctl)(int option, long a, long b, long c, long d);

__attribute__((constructor)) static void resolve(void) {
    next_prctl = exec_call_find_next("prctl");
    next_syscall = exec_call_find_next("syscall");
}

static int execute(const struct start *start, const char *launcher, char *const *argv,
                   char *const *envp) {
    const struct target *target = start->context;
    if (launcher || target->number == SYS_execve)
        next_syscall(SYS_execve, (long)(launcher ?: target->name), (long)argv, (long)envp, 0, 0, 0);
    else
        next_syscall(SYS_execveat, target->dir_fd, (long)target->name, (long)argv, (long)envp,
                     target->flags, 0);
    return -errno;
}

static char *put_number(char *end, unsigned number) {
    unsigned place = 1;
    while (number / place >= 10)
        place *= 10;
    for (; place > 0; place /= 10)
        *end++ = (char)('0' + number / place % 10);
    return end;
}

static __attribute__((noinline)) int follow(struct target target, char *const *argv,
                                            char *const *envp) {
    struct start start = {target.name, argv,    envp,
                          execute,     &target, .parent_pid = preload_own_pid()};
    struct redirection redirection;
    if (!target.name || strlen(target.name) >= PATH_MAX ||
        !preload_find_build(envp, &redirection)) {
        execute(&start, NULL, argv, envp);
        return -1;
    }
    bool is_by_descriptor = target.dir_fd != AT_FDCWD && *target.name != '/';
    if (is_by_descriptor) {
        char *path = alloca(sizeof(DESCRIPTORS "4294967295/") + strlen(target.name));
        char *end = put_number(stpcpy(path, DESCRIPTORS), (unsigned)target.dir_fd);
        stpcpy(stpcpy(end, *target.name ? "/" : ""), target.name);
        start.path = path;
    }
    enum plan plan = plan_for(&redirection, start.path, argv, envp);
    /* The launcher would have neither the descriptor nor the flags. */
    if (plan == PLAN_REDIRECT && (is_by_descriptor || target.flags))
        plan = redirection.is_handed_on ? PLAN_AUDIT : PLAN_BARE;
    start_by_plan(&start, &redirection, plan);
    return -1;
}

EXPORT int execveat(int fd, const char *path, char *const argv[], char *const envp[], int flags) {
    return follow((struct target){SYS_execveat, fd, path, flags}, argv, envp);
}

EXPORT int fexecve(int fd, char *const argv[], char *const envp[]) {
    if (fd < 0 || !envp) {
        errno = EINVAL;
        return -1;
    }
    return follow((struct target){SYS_execveat, fd, "", AT_EMPTY_PATH}, argv, envp);
}

static __attribute__((noinline)) long follow_call(long number, long a, long b, long c, long d,
                                                  long e) {
    if (number == SYS_execve)
        return follow((struct target){number, AT_FDCWD, (char *)a, 0}, (char **)b, (char **)c);
    return follow((struct target){number, (int)a, (char *)b, (int)e}, (char **)c, (char **)d);
}

/* With fixed parameters any other call is a jump that leaves no frame, as clone needs. */
EXPORT system_call follow_syscall __asm__("syscall");

long follow_syscall(long number, long a, long b, long c, long d, long e, long f) {
    if (number == SYS_execve || number == SYS_execveat)
        return follow_call(number, a, b, c, d, e);
    if (number == SYS_seccomp || (number == SYS_prctl && (int)a == PR_SET_SECCOMP))
        preload_note_confinement();
    return next_syscall(number, a, b, c, d, e, f);
}

EXPORT int follow_prctl(int option, long a, long b, long c, long d) __asm__("prctl");

int follow_prctl(int option, long a, long b, long c, long d) {
    if (option == PR_SET_SECCOMP)
        preload_note_confinement();
    return next_prctl ? next_prctl(option, a, b, c, d)
                      : (int)make_own_call(SYS_prctl, option, a, b, c, d, 0);
}
