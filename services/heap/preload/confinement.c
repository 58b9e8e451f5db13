/* The calls by which a process gives up what a ledger takes.
 *
 * A forked child opens its ledger before it changes user or root, while it still can. A seccomp
 * filter may end a process for any system call of ours, so there the library stops for good. */
#include <dlfcn.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "libs/preload/exec_calls.h"
#include "services/heap/preload/startup.h"
#include "services/heap/preload/tracker.h"

/* As the processor sees them: those that have fewer parameters ignore the rest. */
typedef long system_call(long number, long a, long b, long c, long d, long e, long f);
typedef int plain_call(long a, long b, long c, long d, long e);

#define PRIVILEGE_CALLS(X) X(setuid) X(setreuid) X(setresuid) X(chroot)

#define X(name) static plain_call *next_##name;
PRIVILEGE_CALLS(X)
#undef X
static plain_call *next_prctl;

static long call_kernel(long number, long a, long b, long c, long d, long e, long f) {
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number < 0 && number > -4096 ? errno = (int)-number, -1 : number;
}

static system_call *next_syscall = call_kernel;

__attribute__((constructor)) static void resolve(void) {
#define X(name) next_##name = dlsym(RTLD_NEXT, #name);
    PRIVILEGE_CALLS(X)
#undef X
    next_prctl = dlsym(RTLD_NEXT, "prctl");
    next_syscall = dlsym(RTLD_NEXT, "syscall");
}

#define X(name)                                              \
    EXPORT plain_call own_##name __asm__(#name);             \
    int own_##name(long a, long b, long c, long d, long e) { \
        if (!next_##name)                                    \
            resolve();                                       \
        tracker_need_header();                               \
        return next_##name(a, b, c, d, e);                   \
    }
PRIVILEGE_CALLS(X)
#undef X

static __attribute__((noinline)) long confine(long number, long a, long b, long c) {
    tracker_need_header();
    struct ledger_header *header = tracker_header();
    bool was_confined = startup.is_confined, was_inert = startup.is_inert;
    /* Beforehand, since afterwards the header cannot be saved. */
    if (header)
        header->flags |= LEDGER_IS_CONFINED;
    tracker_set_ending(ENDING_DETACH);
    /* First, since the filter may be for all threads. */
    startup.is_confined = startup.is_inert = true;
    long r = next_syscall(number, a, b, c, 0, 0, 0);
    if (r < 0 && header)
        header->flags &= ~(uint32_t)LEDGER_IS_CONFINED;
    if (r < 0) {
        startup.is_confined = was_confined;
        startup.is_inert = was_inert;
        tracker_set_ending(ENDING_NONE);
    }
    return r;
}

/* The strict mode with a flag, or a filter of NULL, only asks what the kernel can do. */
static bool confines(long number, long a, long b, long c) {
    bool is_prctl = number == SYS_prctl && (int)a == PR_SET_SECCOMP;
    if (!is_prctl && number != SYS_seccomp)
        return false;
    int mode = is_prctl ? (int)b - SECCOMP_MODE_STRICT : (int)a;
    bool is_strict = mode == SECCOMP_SET_MODE_STRICT && (is_prctl || !b);
    return *startup.session && (is_strict || (mode == SECCOMP_SET_MODE_FILTER && c));
}

EXPORT plain_call own_prctl __asm__("prctl");
int own_prctl(long a, long b, long c, long d, long e) {
    if (confines(SYS_prctl, a, b, c))
        return (int)confine(SYS_prctl, a, b, c);
    return next_prctl ? next_prctl(a, b, c, d, e) : (int)call_kernel(SYS_prctl, a, b, c, d, e, 0);
}

EXPORT system_call own_syscall __asm__("syscall");
long own_syscall(long number, long a, long b, long c, long d, long e, long f) {
    if (confines(number, a, b, c))
        return confine(number, a, b, c);
    if (number == SYS_exit_group)
        tracker_set_ending(ENDING_EXIT);
    return next_syscall(number, a, b, c, d, e, f);
}
