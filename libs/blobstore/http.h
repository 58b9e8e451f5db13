/* What the requests to S3 and those for credentials have in common. Private to this library. Call
 * libcurl_load first. */
#pragma once

#include <stdatomic.h>

#include "libs/base/buffer.h"
#include "libs/blobstore/libcurl.h"

/* Gives the handle its URL, and the proxy and the authorities that `environment` names. libcurl
 * would take those of the process. The request ends within a second of `*stop`, which may be NULL.
 */
void http_prepare(CURL *handle, const char *url, struct span environment, const atomic_bool *stop);
