/* Which system calls a program makes in its own machine code.
 *
 * The code is searched, not decoded. Data may look like an instruction, and a number may be
 * computed, so the answer is a guess. Nothing here allocates or takes a lock. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

enum system_calls {
    CALLS_EXEC = 1 << 0,        /* execve, execveat */
    CALLS_ROOT = 1 << 1,        /* chroot, pivot_root, setns, umount2 */
    CALLS_JOB_CONTROL = 1 << 2, /* setpgid */
    CALLS_ALL = CALLS_EXEC | CALLS_ROOT | CALLS_JOB_CONTROL,
};

/* Returns a set of those. */
unsigned machine_code_find_calls(int fd, off_t offset, size_t size);
