/* A server's security: its certificates, and who may make which call. Private to this library, and
 * safe for any thread. */
#pragma once

#include <grpc/grpc.h>

#include "libs/rpc/server.h"
#include "libs/rpc/tokens.h"

struct guard;
int guard_new(const struct rpc_server_security *files, struct guard **ret, struct error *err);
/* After the gRPC server that has its credentials. Accepts NULL. */
void guard_free(struct guard *guard);
DEFINE_AUTO(guard)

/* Reads the files again, and logs what came of it if that is news. */
void guard_refresh(struct guard *guard);

/* For a TCP port. Each handshake uses the latest certificates. */
grpc_server_credentials *guard_credentials(struct guard *guard);

bool guard_is_local(grpc_call *call);

/* Returns what the caller may do, or -ENOKEY. */
int guard_scope_of(struct guard *guard, grpc_call *call, const grpc_metadata_array *metadata,
                   struct error *err);
