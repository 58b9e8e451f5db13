#include "services/heap/preload/exec_space.h"

#include <errno.h>
#include <stdatomic.h>

#include "services/heap/ledger_writer/pages.h"
#include "services/heap/preload/thread.h"

enum {
    MIN_ROOM_BYTES = 32 * 1024,
};

static struct exec_space *_Atomic spaces;

/* One of this very thread and process is in use: a signal handler has interrupted its exec. */
static bool claim(struct exec_space *space, pid_t process_id) {
    if (space->thread == &this_thread)
        return space->process_id != process_id;
    return atomic_compare_exchange_strong(&space->thread, &(const void *){NULL}, &this_thread);
}

static struct exec_space *add_space(size_t room_bytes) {
    /* Twice as much, so that an environment that keeps growing does not take a space each time. */
    room_bytes = 2 * room_bytes < MIN_ROOM_BYTES ? MIN_ROOM_BYTES : 2 * room_bytes;
    int saved = errno;
    struct exec_space *space = pages_map(sizeof(*space) + room_bytes, -1, MADV_NORMAL);
    errno = saved;
    if (!space)
        return NULL;
    space->thread = &this_thread;
    space->room_bytes = room_bytes;
    space->next = spaces;
    while (!atomic_compare_exchange_weak(&spaces, &space->next, space))
        continue;
    return space;
}

struct exec_space *exec_space_take(size_t room_bytes) {
    pid_t process_id = getpid();
    struct exec_space *space = spaces;
    while (space && (space->room_bytes < room_bytes || !claim(space, process_id)))
        space = space->next;
    space = space ?: add_space(room_bytes);
    if (space)
        space->process_id = process_id;
    return space;
}

void exec_space_release(struct exec_space *space) {
    space->thread = NULL;
}
