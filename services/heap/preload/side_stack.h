/* Runs this library's deeper work on a stack of its own.
 *
 * A program may call malloc or exec on a coroutine's or a signal handler's stack, with a few
 * hundred bytes to spare and nothing to show where it ends. An ordinary sample needs no more than
 * that. But paths, printf and libunwind take many kilobytes, so whatever uses them comes here.
 *
 * Signals and cancellation wait meanwhile. A handler would otherwise find itself on a stack that it
 * does not know, as a garbage collector's must not, or overwrite the sigaltstack that was left.
 * That costs two system calls, which is why not every sample comes here. */
#pragma once

/* For one thread at a time. Pages that are never reached take no memory. */
struct side_stack {
    _Alignas(16) char bytes[128 * 1024];
};

void side_stack_run(struct side_stack *stack, void (*work)(void *context), void *context);
