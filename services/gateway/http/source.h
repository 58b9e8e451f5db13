/* Whether a request can be from one of the gateway's own pages, or from no page. */
#pragma once

#include "libs/base/error.h"
#include "services/gateway/http/options.h"

/* A header that the request lacks is NULL. */
struct request_source {
    const char *path;
    const char *host;
    const char *origin;
    const char *fetch_site; /* Sec-Fetch-Site */
};

/* `own_url` is that of the gateway's port. Returns -EACCES for a request of another site's. */
int source_check(const struct request_source *source, const struct http_options *options,
                 const char *own_url, struct error *err);
