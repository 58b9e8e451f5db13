/* A preloaded library that asks for a newer glibc than a program has stops that program. So each
 * of its files that calls dlsym() includes this, and gets the version that every glibc has. Before
 * glibc 2.34, that is in libdl. */
#pragma once

#include <dlfcn.h>

#if defined(__x86_64__)
__asm__(".symver dlsym, dlsym@GLIBC_2.2.5");
#endif
