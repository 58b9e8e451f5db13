/* Serves protocol.h on LAUNCHER_SOCKET. The thread that accepts a connection also answers it, since
 * a hand-over would cost a hit one more wake-up. Threads are added while all are busy. */
#pragma once

#include "services/cache/daemon/cache.h"

struct launcher_server;
/* `run_fd` and the cache must outlive it. */
int launcher_server_start(struct cache *cache, int run_fd, struct launcher_server **ret,
                          struct error *err);
/* Takes no more connections, and finishes those that it has. Accepts NULL. */
void launcher_server_free(struct launcher_server *server);
DEFINE_AUTO(launcher_server)

/* Call it now and then, to tell launchers that the daemon is alive. Returns whether there has been
 * a connection since the last call. */
bool launcher_server_tick(struct launcher_server *server);

/* A launcher exits without waiting for its hit to be counted, or for its entry to be written. This
 * waits, briefly, until that is done for the launchers that have been answered so far. */
void launcher_server_settle(struct launcher_server *server);
