/* What the library keeps for each thread.
 *
 * It lies in the thread's static block, since other thread-local storage is allocated with malloc.
 * It has no destructor, so a thread can allocate up to its last instruction. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HIDDEN __attribute__((visibility("hidden")))
#define CALLER __builtin_return_address(0)

struct thread_state {
    size_t countdown;  /* an allocation of this size or more takes the slow path */
    size_t reserve;    /* how much further off the next sample is */
    uint64_t interval; /* the mean that those were drawn for */
    uint64_t random;
    uint32_t turn_count; /* of the slow path */
    /* Volatile, since the compiler takes it that malloc reads nothing. */
    volatile bool is_inside;     /* this library, whose own calls are not counted */
    volatile bool is_allocating; /* so a further allocation is part of that one */
    volatile bool is_resolving;
    volatile bool is_forking;
};

extern __thread struct thread_state this_thread __attribute__((tls_model("initial-exec"))) HIDDEN;
