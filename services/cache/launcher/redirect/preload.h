/* The library that `kiln build` preloads: see plan.h. */
#pragma once

#include "services/cache/launcher/redirect/start.h"

#if defined(__x86_64__)
/* The one that every glibc has. Before 2.34 it is in libdl. */
__asm__(".symver dlsym, dlsym@GLIBC_2.2.5");
#endif

/* The build that a program with this environment belongs to. Returns false if there is none. */
bool preload_find_build(char *const *envp, struct redirection *ret);
