/* The library that `kiln build` preloads: see plan.h. */
#pragma once

#include "services/cache/launcher/redirect/start.h"

/* The build that a program with this environment belongs to. Returns false if there is none. */
bool preload_find_build(char *const *envp, struct redirection *ret);

/* The process in which this program started. A fork of it keeps that id. */
pid_t preload_own_pid(void);

/* The directory of the build in whose log this program takes part, or NULL. */
const char *preload_log_directory(void);

/* This process is about to install a seccomp filter. */
void preload_note_confinement(void);
