/* A client of the shared store, which may be another maker's and want more than a token. Those
 * secrets are for that server alone, so no other client reads their variables. */
#pragma once

#include "libs/rpc/url.h"

#define RPC_STORE_FILE_VARIABLES "KILN_REMOTE_HEADERS_FILE", "KILN_REMOTE_PASSWORD_FILE"
/* The variables that rpc_client_new_store reads. */
#define RPC_STORE_VARIABLES \
    RPC_CLIENT_VARIABLES, "KILN_REMOTE_HEADERS", "KILN_REMOTE_PASSWORD", RPC_STORE_FILE_VARIABLES

/* As rpc_client_new_remote, for a URL that may have USER@ or USER:PASSWORD@ before its host. */
int rpc_client_new_store(const char *text, rpc_variable_reader *read, const void *context,
                         struct rpc_client_options options, struct rpc_url *ret_url,
                         struct rpc_client **ret, struct error *err);

/* Any store's URL as it may be shown or logged, with "***" for its user and password. */
struct shown_url {
    char text[600];
};
struct shown_url shown_url_of(const char *text);
