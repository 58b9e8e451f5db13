/* The gRPC side of a server's security: it gives gRPC the certificates, and learns from gRPC who is
 * calling. Private to this library, and safe for any thread. */
#pragma once

#include <grpc/grpc.h>

#include "libs/rpc/gate.h"

struct guard;
int guard_new(const struct rpc_server_security *files, struct guard **ret, struct error *err);
/* After the gRPC server that has its credentials. Accepts NULL. */
void guard_free(struct guard *guard);
DEFINE_AUTO(guard)

struct gate *guard_gate(const struct guard *guard);

/* Before any call. Tells it that the server listens on HOST:PORT, and which port it got. */
int guard_add_port(struct guard *guard, const char *address, int port, struct error *err);

/* Reads the certificates again, and logs what came of it if that is news. */
void guard_refresh(struct guard *guard);

/* For a TCP port. Each handshake uses the latest certificates. */
grpc_server_credentials *guard_credentials(struct guard *guard);

bool guard_is_local(grpc_call *call);

/* Fills in the permit's caller, and then does as permit_issue. */
int guard_admit(struct guard *guard, grpc_call *call, const grpc_metadata_array *metadata,
                struct permit *permit, struct error *err);
