/* libcurl, loaded at its first use. It brings some thirty other libraries, which would slow the
 * start of every program that seldom talks to S3. Private to this library. */
#pragma once

#include <curl/curl.h>

#include "libs/base/error.h"

#define LIBCURL_FUNCTIONS(X) \
    X(easy_cleanup)          \
    X(easy_getinfo)          \
    X(easy_header)           \
    X(easy_init)             \
    X(easy_perform)          \
    X(easy_reset)            \
    X(easy_setopt)           \
    X(easy_strerror)         \
    X(getdate)               \
    X(global_init)           \
    X(slist_append)          \
    X(slist_free_all)        \
    X(url)                   \
    X(url_cleanup)           \
    X(url_get)               \
    X(url_set)               \
    X(free)

/* libcurl.easy_init is curl_easy_init, once libcurl_load has succeeded. */
extern struct libcurl {
#define X(name) __typeof__(curl_##name) *name;
    LIBCURL_FUNCTIONS(X)
#undef X
} libcurl;

/* Safe for any thread. The library stays until the program ends. */
int libcurl_load(struct error *err);
