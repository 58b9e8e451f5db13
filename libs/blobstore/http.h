/* What the requests to S3 and those for credentials have in common. Private to this library. Call
 * libcurl_load first. */
#pragma once

#include "libs/blobstore/aws_credentials.h"
#include "libs/blobstore/libcurl.h"

/* Gives the handle its URL, and the proxy and the authorities that `environment` names. libcurl
 * would take those of the process. The request ends within a second of `*stop`, which may be NULL.
 */
void http_prepare(CURL *handle, const char *url, struct span environment, const atomic_bool *stop);

/* Whether another try may end otherwise. */
bool http_may_pass(CURLcode failure);

/* A request to a source of credentials. */
struct http_request {
    const char *url;
    const char *authorization; /* the header's value; may be NULL */
    const char *form;          /* makes it a POST; may be NULL */
    bool skips_proxy;
};

/* Appends the body of a successful answer, with a NUL outside its size. It follows no redirect.
 * Returns -EAGAIN if the server is away, and -ENOKEY if it refuses. */
int http_ask(const struct aws_search *search, const struct http_request *request,
             struct buffer *body, struct error *err);
