/* The ways in which a program ends by its own will. One that takes none of them was killed. */
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libs/preload/exec_calls.h"
#include "services/heap/preload/tracker.h"

static __typeof__(_exit) *next_exit;
static __typeof__(fexecve) *next_fexecve;
static __typeof__(daemon) *next_daemon;

__attribute__((destructor)) static void note_exit(void) {
    tracker_set_ending(ENDING_EXIT);
}

__attribute__((constructor)) static void resolve(void) {
    next_exit = dlsym(RTLD_NEXT, "_exit");
    next_fexecve = dlsym(RTLD_NEXT, "fexecve");
    next_daemon = dlsym(RTLD_NEXT, "daemon");
    at_quick_exit(note_exit);
}

EXPORT void _exit(int status) {
    note_exit();
    if (next_exit)
        next_exit(status);
    for (;;)
        syscall(SYS_exit_group, (long)status);
}

EXPORT void _Exit(int status) {
    _exit(status);
}

/* It returns in a child, or where it could not fork. */
EXPORT int daemon(int nochdir, int noclose) {
    if (!next_daemon)
        resolve();
    note_exit();
    int r = next_daemon(nochdir, noclose);
    tracker_set_ending(ENDING_NONE);
    return r;
}

EXPORT int fexecve(int fd, char *const argv[], char *const envp[]) {
    if (!next_fexecve)
        resolve();
    tracker_set_ending(ENDING_EXEC);
    int r = next_fexecve(fd, argv, envp);
    tracker_set_ending(ENDING_NONE);
    return r;
}
