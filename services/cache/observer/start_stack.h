/* The stack of a program that has just been executed, and has not yet run.
 *
 * It holds argc, argv, a zero, the environment, a zero, and auxiliary pairs up to AT_NULL. The
 * strings lie above. */
#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include "libs/base/buffer.h"

/* AUTO(start_stack) releases one, also after a failure to read it. */
struct start_stack {
    pid_t pid;
    struct user_regs_struct registers;
    uint64_t *words;
    size_t environment_end; /* the index of its zero */
    size_t count;           /* up to the end of the pairs */
};

bool start_stack_read(pid_t pid, struct start_stack *ret);
void start_stack_cleanup(struct start_stack *stack);

/* Where the program's loader is mapped. The size is 0 if it has none. */
void start_stack_find_loader(const struct start_stack *stack, uint64_t *ret_start,
                             uint64_t *ret_size);

/* The C library then reads the clock with system calls, which can be observed. */
bool start_stack_hide_vdso(struct start_stack *stack);

/* Makes `variables`, each with its NUL, the last of the environment. It changes nothing if it
 * fails, and must be the last thing done to the stack. */
bool start_stack_add_variables(struct start_stack *stack, struct span variables);
