/* Which user is at the other end of a TCP connection within this machine.
 *
 * TCP has no SO_PEERCRED, but the client's socket is in the same kernel, and sock_diag finds it by
 * its two ends. Three of its answers name no client, and count as unknown:
 *
 * 1. A socket that its process has closed lingers with no file, and is reported as root's.
 * 2. Where there is no such connection, the kernel gives a socket that listens on that port.
 * 3. In a user namespace, all users from outside are reported as one, usually nobody. */
#pragma once

#include <sys/types.h>

#include "libs/rpc/endpoint.h"

/* Returns -ENOENT if no process holds such a socket; another error if the kernel cannot tell. */
int socket_owner_find(const struct endpoint *client, const struct endpoint *server, uid_t *ret);
