/* Finds and runs a command the way a shell does. */
#pragma once

#include <signal.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "libs/base/buffer.h"
#include "libs/base/error.h"

/* Gives the file that would run, in PATH_MAX bytes. */
int process_find_program(const char *name, char *ret, struct error *err);
/* 126 or 127, for what process_find_program returned. */
int process_status_of_error(int code);

/* The command starts with `mask` as its signal mask, and with `variables` (NAME=VALUE, up to a
 * NULL) added to its environment. Returns its id, or a negative errno. For a program of one thread.
 */
pid_t process_start(char *const *arguments, char *const *variables, const sigset_t *mask);
/* As process_start, but the new process waits for process_release. If `*ret_gate` is closed
 * instead, it ends without running the command. */
pid_t process_start_held(char *const *arguments, char *const *variables, const sigset_t *mask,
                         int *ret_gate);
void process_release(int gate);

/* Returns the status as a shell gives it, or a negative errno. */
int process_wait(pid_t id);

/* Runs a program by its path, and appends what it writes to `stream`, which is STDOUT_FILENO or
 * STDERR_FILENO. The other is dropped, as is all beyond a megabyte. A failure leaves no sign. */
void process_capture(char *const *arguments, int stream, struct buffer *out);

static inline int process_status_of_wait(int wait_status) {
    return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

static inline uint64_t process_cpu_ns(const struct rusage *usage) {
    return (uint64_t)((usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * 1000000 +
                      usage->ru_utime.tv_usec + usage->ru_stime.tv_usec) *
           1000;
}
