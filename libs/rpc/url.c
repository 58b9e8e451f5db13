#include "libs/rpc/url.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "libs/base/text.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"

static bool names_loopback(const char *host) {
    struct in_addr address;
    return strcmp(host, "localhost") == 0 || strcmp(host, "[::1]") == 0 ||
           (inet_pton(AF_INET, host, &address) == 1 &&
            ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET);
}

static bool parse(const char *text, struct rpc_url *url) {
    const char *at = text_after(text, "grpcs://");
    *url = (struct rpc_url){.uses_tls = at};
    if (!at && !(at = text_after(text, "grpc://")))
        return false;
    size_t length =
        *at == '[' ? strspn(at + 1, "0123456789abcdefABCDEF:.") + 2 : strspn(at, NAME_CHARACTERS);
    char host[256];
    if (length == 0 || length >= sizeof(host) || (*at == '[' && at[length - 1] != ']'))
        return false;
    snprintf(host, sizeof(host), "%.*s", (int)length, at);
    at += length;
    unsigned long port = url->uses_tls ? 443 : 0;
    if (*at == ':') {
        length = strspn(++at, "0123456789");
        port = length ? strtoul(at, NULL, 10) : 0;
        at += length;
    }
    if (port == 0 || port > UINT16_MAX || (*at && *at != '/') || strlen(at) >= sizeof(url->path))
        return false;
    url->is_loopback = names_loopback(host);
    snprintf(url->address, sizeof(url->address), "%s:%lu", host, port);
    length = (size_t)snprintf(url->path, sizeof(url->path), "%s", at + strspn(at, "/"));
    while (length > 0 && url->path[length - 1] == '/')
        url->path[--length] = '\0';
    return true;
}

int rpc_url_parse(const char *text, struct rpc_url *ret, struct error *err) {
    if (parse(text, ret))
        return 0;
    /* What stands before an @ may be a password. */
    const char *last = strrchr(text, '@');
    return error_set(err, -EINVAL, "\"%s%s\" is not grpc://HOST:PORT or grpcs://HOST:PORT",
                     last ? "..." : "", last ?: text);
}

const char *rpc_own_variable(const void *context, const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* NULL if calls carry none. */
static const char *name_secret(const struct rpc_client_options *options) {
    if (options->headers.user)
        return "password";
    if (options->headers.list || options->headers.list_file)
        return "headers";
    return options->security.token || options->security.token_file ? "token" : NULL;
}

int rpc_client_new_remote(const struct rpc_url *url, rpc_variable_reader *read, const void *context,
                          struct rpc_client_options options, struct rpc_client **ret,
                          struct error *err) {
    options.uses_tls = url->uses_tls;
    options.security = (struct rpc_client_security){
        .authorities = read(context, "KILN_TLS_CA"),
        .certificate = read(context, "KILN_CLIENT_CERT"),
        .key = read(context, "KILN_CLIENT_KEY"),
        .token = read(context, "KILN_TOKEN"),
        .token_file = read(context, "KILN_TOKEN_FILE"),
    };
    if (options.security.token && options.security.token_file)
        return error_set(err, -EINVAL, "set KILN_TOKEN or KILN_TOKEN_FILE, not both");
    const char *secret = name_secret(&options);
    if (secret && !url->uses_tls && !url->is_loopback &&
        !text_is_on(read(context, "KILN_INSECURE")))
        return error_set(err, -EINVAL,
                         "the %s would cross the network in the clear; use grpcs://, or set "
                         "KILN_INSECURE=1",
                         secret);
    /* With its scheme, a host called "unix" is no socket. */
    char target[sizeof("dns:///") + sizeof(url->address)];
    snprintf(target, sizeof(target), "dns:///%s", url->address);
    return rpc_client_new(target, &options, ret, err);
}
