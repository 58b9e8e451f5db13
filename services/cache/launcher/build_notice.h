/* Tells the daemon that a run of `kiln build` begins or ends, for the sake of the shared store. The
 * gateway can reach the daemon's gRPC service, so a store's address must not come by that. */
#pragma once

/* `arguments` follow BUILD_NOTICE_FLAG of build_log/session.h. Returns the exit status. */
int build_notice_send(char **arguments);
