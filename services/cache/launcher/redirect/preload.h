/* The library that `kiln build` preloads: see plan.h. */
#pragma once

#include "libs/preload/old_dlsym.h"
#include "services/cache/launcher/redirect/start.h"

/* The build that a program with this environment belongs to. Returns false if there is none. */
bool preload_find_build(char *const *envp, struct redirection *ret);
