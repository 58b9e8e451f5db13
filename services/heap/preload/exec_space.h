/* The memory in which an exec is prepared, since the caller's stack may have no room for that.
 *
 * A child of vfork shares its parent's memory, and cannot give any back once its exec has
 * succeeded. So spaces are kept in a list and used again, and one that such a child has left taken
 * is free for the thread that it came from. Nothing here takes a lock or calls malloc. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "services/heap/preload/side_stack.h"

struct exec_space {
    struct side_stack stack;

    /* Private. */
    struct exec_space *next;
    const void *_Atomic thread;
    pid_t process_id;
    size_t room_bytes;

    _Alignas(16) char room[];
};

/* NULL if there is no memory. Keeps errno. */
struct exec_space *exec_space_take(size_t room_bytes);
void exec_space_release(struct exec_space *space);
