/* How a user names a server on the network, and proves who they are. */
#pragma once

#include "libs/rpc/client.h"

struct rpc_url {
    bool uses_tls;
    bool is_loopback;
    char address[280]; /* HOST:PORT */
    char path[256];    /* without a slash at either end */
};

/* grpc://HOST:PORT[/PATH] or grpcs://HOST[:PORT][/PATH]. */
int rpc_url_parse(const char *text, struct rpc_url *ret, struct error *err);

/* Gives a variable's value, or NULL if it is unset or empty. */
typedef const char *rpc_variable_reader(const void *context, const char *name);
/* Reads this process's own. */
rpc_variable_reader rpc_own_variable;

/* The variables that rpc_client_new_remote reads. */
#define RPC_CLIENT_VARIABLES                                                               \
    "KILN_TLS_CA", "KILN_CLIENT_CERT", "KILN_CLIENT_KEY", "KILN_TOKEN", "KILN_TOKEN_FILE", \
        "KILN_INSECURE"

/* A client whose security comes from those variables, as docs/services.md has them. */
int rpc_client_new_remote(const struct rpc_url *url, rpc_variable_reader *read, const void *context,
                          struct rpc_client_options options, struct rpc_client **ret,
                          struct error *err);
