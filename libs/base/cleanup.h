/* Cleanup that follows scope. */
#pragma once

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

/* `AUTO(lru) struct lru *lru` calls lru_cleanup(&lru) when it leaves scope. */
#define AUTO(name) __attribute__((cleanup(name##_cleanup)))

/* Defines NAME_cleanup for a pointer that NAME_free releases. */
#define DEFINE_AUTO(name)                                   \
    static inline void name##_cleanup(struct name **held) { \
        name##_free(*held);                                 \
    }

/* Yields a pointer or a descriptor, and leaves nothing to clean up in its variable. */
#define MOVE(pointer) MOVE_LEAVING(pointer, NULL)
#define MOVE_FD(fd) MOVE_LEAVING(fd, -1)
#define MOVE_LEAVING(variable, empty)            \
    ({                                           \
        __typeof__(variable) moved = (variable); \
        (variable) = (empty);                    \
        moved;                                   \
    })

/* AUTO(memory): any pointer from malloc. */
static inline void memory_cleanup(void *held) {
    free(*(void **)held);
}

/* AUTO(fd): a descriptor, or a negative number. Also closes one early. Keeps errno. */
static inline void fd_cleanup(int *fd) {
    if (*fd < 0)
        return;
    int saved = errno;
    close(MOVE_FD(*fd));
    errno = saved;
}
