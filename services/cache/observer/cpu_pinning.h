/* Keeps the observer and one program on one core while glibc's loader looks for its libraries.
 *
 * Under cargo's LD_LIBRARY_PATH that is some 150 stops in a row, before any agent can run. A stop
 * that wakes another core costs twice as much as one that does not. The program gets its cores back
 * at the loader's set_tid_address, which comes before any code of its own or of a library. */
#pragma once

#include <sched.h>
#include <sys/types.h>

/* Zero is one that escorts nobody. */
struct cpu_pinning {
    pid_t pid;
    cpu_set_t program_cores;
    cpu_set_t own_cores;
};

/* `pid` is stopped at its exec event. Does nothing while another is escorted. */
void cpu_pinning_begin(struct cpu_pinning *cpu_pinning, pid_t pid);

/* Does nothing unless `pid` is the escorted one, which may have ended. */
void cpu_pinning_end(struct cpu_pinning *cpu_pinning, pid_t pid);
