/* The gateway over HTTP. docs/api.md lists the routes. Each connection has a thread. */
#pragma once

#include "libs/rpc/program.h"
#include "services/gateway/farm/overview.h"
#include "services/gateway/farm/relay.h"
#include "services/gateway/http/options.h"

struct http;
/* All that it is given must outlive it. */
int http_new(const struct http_options *options, const struct rpc_host *host,
             struct overviews *overviews, struct relays *relays, struct http **ret,
             struct error *err);
/* Of the port that it got. */
const char *http_url(const struct http *http);
/* Takes up changes to the certificates. One thread at a time. */
void http_refresh(struct http *http);
/* It is no longer ready, and streams that have no end of their own end. */
void http_drain(struct http *http);
/* Gives what is under way the rest of the drain's time. Accepts NULL. */
void http_free(struct http *http);
