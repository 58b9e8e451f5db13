/* Notices a server that has gone silent under a waiting call. Private to this library.
 *
 * A deadline cannot tell a long call from a lost one, and gRPC's keepalive is not enough either.
 * Its timer starts only when its ping is written, which never happens once a stopped server's
 * socket is full; and until that write ends, gRPC completes no operation, not even a cancelled one.
 * On a slow link it errs the other way, since the ping waits behind the data.
 *
 * So gRPC only sends the pings, which give a healthy server something to do, and the waiting thread
 * looks at the socket once a second:
 *
 * 1. It finds the process's sockets that lead to the call's peer, since gRPC does not give them.
 * 2. A server is alive while it sends anything, or takes bytes from a backlog. Its kernel takes
 *    small writes even when it is stopped, so over TCP those prove nothing. Over a unix socket they
 *    stay in the queue until the server itself has read them.
 * 3. A socket with no sign of life for too long is shut down. That fails all of its calls.
 *
 * It counts looks and not time, so a client that was itself suspended blames no server. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "libs/base/vector.h"

#define SILENCE_LOOK_INTERVAL_MS 1000

/* For one wait. Set the first two. AUTO(silence_watch) releases one. */
struct silence_watch {
    bool is_pinged;    /* if not, a server that has taken all that was sent counts as alive */
    uint32_t patience; /* in looks; it may be lowered at any time */

    uint32_t look_count;
    VECTOR(struct watched_socket {
        int fd;
        ino_t inode; /* since the descriptor is gRPC's, and may be closed and used again */
        bool is_tcp;
        int queued_bytes;
        uint64_t received_bytes;
        uint64_t acknowledged_bytes;
        uint32_t quiet_count;
    })
    sockets;
};
void silence_watch_cleanup(struct silence_watch *watch);

/* `peer` is gRPC's name for it. Returns whether a socket has been silent for too long. */
bool silence_watch_look(struct silence_watch *watch, const char *peer);
/* Shuts those sockets down. */
void silence_watch_disconnect(struct silence_watch *watch);
