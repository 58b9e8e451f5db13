/* Finds and runs a command the way a shell does. */
#pragma once

#include <signal.h>

#include "libs/base/error.h"

/* Gives the file that would run, in PATH_MAX bytes. */
int command_find(const char *name, char *ret, struct error *err);
/* 126 or 127, for what command_find returned. */
int command_status_of_error(int code);

/* The command starts with `mask` as its signal mask. Returns its id, or a negative errno. */
pid_t command_start(char *const *arguments, const sigset_t *mask);
/* Returns the status as a shell gives it, or a negative errno. */
int command_wait(pid_t id);
