/* The library's stand-ins for the functions that end a process or wait for one. They note the ends
 * of libs/build_log/programs.h. */
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "libs/base/process.h"
#include "libs/build_log/programs.h"
#include "libs/preload/exec_calls.h"
#include "services/cache/launcher/redirect/preload.h"
#include "services/cache/launcher/redirect/process_clock.h"

static __typeof__(wait4) *next_wait4;
static __typeof__(waitid) *next_waitid;
static void (*next_exit)(int status) __attribute__((noreturn));

__attribute__((constructor)) static void resolve(void) {
    if (next_exit)
        return;
    next_wait4 = exec_call_find_next("wait4");
    next_waitid = exec_call_find_next("waitid");
    next_exit = exec_call_find_next("_exit");
}

/* --- This program's end. */

static void note_exit(int status) {
    const char *directory = preload_log_directory();
    /* A fork is no program. */
    if (!directory || getpid() != preload_own_pid())
        return;
    struct process_usage usage = process_clock_usage();
    program_log_add_end(directory,
                        &(struct program_end){(uint64_t)preload_own_pid(), process_clock_now_ns(),
                                              ENDING_EXITED, (uint8_t)status, usage.cpu_ns,
                                              usage.peak_bytes});
}

/* The status is not to be had here. */
__attribute__((destructor)) static void finish(void) {
    note_exit(0);
}

EXPORT void _exit(int status) {
    resolve();
    note_exit(status);
    next_exit(status);
}

EXPORT void _Exit(int status) {
    resolve();
    note_exit(status);
    next_exit(status);
}

/* --- A child's end. */

static void note_child(pid_t child, int exit_status, const struct rusage *usage) {
    const char *directory = preload_log_directory();
    if (!directory)
        return;
    program_log_add_end(directory, &(struct program_end){(uint64_t)child, process_clock_now_ns(),
                                                         ENDING_REAPED, (uint64_t)exit_status,
                                                         process_cpu_ns(usage),
                                                         (uint64_t)usage->ru_maxrss * 1024});
}

static pid_t wait_and_note(pid_t wanted, int *status, int options, struct rusage *usage) {
    resolve();
    int own_status;
    struct rusage own_usage;
    status = status ?: &own_status;
    usage = usage ?: &own_usage;
    pid_t child = next_wait4(wanted, status, options, usage);
    if (child > 0 && (WIFEXITED(*status) || WIFSIGNALED(*status)))
        note_child(child, process_status_of_wait(*status), usage);
    return child;
}

EXPORT pid_t wait(int *stat_loc) {
    return wait_and_note(-1, stat_loc, 0, NULL);
}

EXPORT pid_t waitpid(pid_t pid, int *stat_loc, int options) {
    return wait_and_note(pid, stat_loc, options, NULL);
}

EXPORT pid_t wait3(int *stat_loc, int options, struct rusage *usage) {
    return wait_and_note(-1, stat_loc, options, usage);
}

EXPORT pid_t wait4(pid_t pid, int *stat_loc, int options, struct rusage *usage) {
    return wait_and_note(pid, stat_loc, options, usage);
}

EXPORT int waitid(idtype_t idtype, id_t id, siginfo_t *infop, int options) {
    resolve();
    int r = next_waitid(idtype, id, infop, options);
    if (r < 0 || !infop || infop->si_pid <= 0 || (options & WNOWAIT))
        return r;
    if (infop->si_code == CLD_EXITED)
        note_child(infop->si_pid, infop->si_status, &(struct rusage){0});
    else if (infop->si_code == CLD_KILLED || infop->si_code == CLD_DUMPED)
        note_child(infop->si_pid, 128 + infop->si_status, &(struct rusage){0});
    return r;
}
