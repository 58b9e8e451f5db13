/* Finds and runs a command the way a shell does. */
#pragma once

#include <signal.h>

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
