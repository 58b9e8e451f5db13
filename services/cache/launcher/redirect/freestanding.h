/* The library and the auditor bring their own copies of the few C functions that they call.
 *
 * The auditor has no C library, so that any glibc can load it. The library runs before its
 * program's has started, and must not call what a sanitizer or fakeroot puts in its place. These
 * copies are not exported, and none of them sets errno. */
#pragma once

#include <sys/syscall.h>

/* Returns a negative errno on failure. */
long raw_syscall(long number, long a, long b, long c, long d, long e, long f);

#define RAW_SYSCALL(number, ...) RAW_SYSCALL_PADDED(number, __VA_ARGS__, 0, 0, 0, 0)
#define RAW_SYSCALL_PADDED(number, a, b, c, d, e, ...) \
    raw_syscall(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), 0)
