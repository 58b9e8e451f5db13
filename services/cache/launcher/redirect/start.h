/* Carries out a plan, for any of the ways in which a program starts another.
 *
 * Nothing here allocates or takes a lock: it runs between vfork and exec. */
#pragma once

#include <sys/types.h>

#include "services/cache/launcher/redirect/plan.h"

struct start {
    const char *path;
    char *const *argv;
    char *const *envp;
    /* Starts `launcher`, or if that is NULL what was asked for. Returns 0 or a negative errno. */
    int (*run)(const struct start *start, const char *launcher, char *const *argv,
               char *const *envp);
    const void *context;
    /* For the build's log: see libs/build_log/programs.h. */
    pid_t parent_pid;
    bool is_noted_late;
    const pid_t *spawned; /* where `run` puts the new process's id; NULL if it executes */
};

/* Notes the program in the build's log, and returns what `run` did. A program that cannot start by
 * the plan is started bare. */
int start_by_plan(const struct start *start, const struct redirection *redirection, enum plan plan);
