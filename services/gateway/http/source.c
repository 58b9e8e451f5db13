#include "services/gateway/http/source.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "libs/base/vector.h"

struct host_name {
    char text[256];
};

/* Of HOST, HOST:PORT or a URL. */
static struct host_name host_in(const char *text) {
    const char *scheme_end = strstr(text, "://");
    text = scheme_end ? scheme_end + 3 : text;
    bool has_brackets = *text == '[';
    text += has_brackets;
    struct host_name name;
    snprintf(name.text, sizeof(name.text), "%.*s", (int)strcspn(text, has_brackets ? "]" : ":/"),
             text);
    return name;
}

/* Another site can point its own name at this server, and then read from it as from itself. It
 * cannot do that with an address. */
static bool is_own_host(const struct http_options *options, const char *own_url, const char *host) {
    struct host_name name = host_in(host);
    struct in6_addr address;
    if (inet_pton(AF_INET, name.text, &address) == 1 ||
        inet_pton(AF_INET6, name.text, &address) == 1)
        return true;
    const char *const given[] = {"localhost", own_url, options->public_url ?: "localhost"};
    for (size_t i = 0; i < ARRAY_SIZE(given); i++)
        if (strcasecmp(name.text, host_in(given[i]).text) == 0)
            return true;
    VECTOR_EACH (allowed, &options->hosts)
        if (strcasecmp(name.text, host_in(*allowed).text) == 0)
            return true;
    return false;
}

static bool is_own_origin(const struct http_options *options, const char *origin,
                          const char *host) {
    const char *rest = text_after(origin, "https://") ?: text_after(origin, "http://");
    const char *path = options->public_url ? text_after(options->public_url, origin) : NULL;
    return rest && (strcasecmp(rest, host) == 0 || (path && (!*path || *path == '/')));
}

int source_check(const struct request_source *source, const struct http_options *options,
                 const char *own_url, struct error *err) {
    const char *host = source->host ?: "";
    if (!is_own_host(options, own_url, host))
        return error_set(err, -EACCES,
                         "this gateway does not answer to \"%.200s\": see its --http-host", host);
    /* A link from elsewhere may lead to the page, which has no data. */
    const char *site = source->fetch_site;
    bool is_foreign = site && strcmp(site, "same-origin") != 0 && strcmp(site, "none") != 0 &&
                      strcmp(source->path, "/") != 0;
    if (is_foreign || (source->origin && !is_own_origin(options, source->origin, host)))
        return error_set(err, -EACCES, "pages of other sites may not ask this gateway");
    return 0;
}
