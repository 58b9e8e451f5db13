/* Whether this process still holds a TCP connection that has ended. Private to this library.
 *
 * Once a connection is reset, a new one can have the same two ends, and another user. gRPC names a
 * call's peer but not its socket, so a call on the old one would be taken for the new user's. But
 * gRPC closes no socket while a call on it exists. So if the process holds no dead socket from that
 * peer, the call came by the live one. */
#pragma once

#include "libs/rpc/endpoint.h"

/* Returns 1 if one leads from `client` to `server`, 0 if none does, or a negative errno. */
int dead_connection_exists(const struct endpoint *client, const struct endpoint *server);
