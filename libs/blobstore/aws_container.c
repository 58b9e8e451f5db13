#include "libs/blobstore/aws_container.h"

#include <arpa/inet.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "libs/blobstore/aws_settings.h"
#include "libs/blobstore/http.h"

#define ECS_HOST "169.254.170.2"

static bool is_local_host(const char *host) {
    static const char *const hosts[] = {"localhost",      "[::1]",          ECS_HOST,
                                        "169.254.170.23", "[fd00:ec2::23]", NULL};
    struct in_addr address;
    if (inet_pton(AF_INET, host, &address) == 1 && ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET)
        return true;
    return text_matches_any(host, hosts);
}

/* libcurl's own parser says where libcurl would go. */
static bool is_local_url(const char *text) {
    CURLU *url = libcurl.url();
    char *host = NULL;
    bool is_local = url && libcurl.url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK &&
                    libcurl.url_get(url, CURLUPART_HOST, &host, 0) == CURLUE_OK &&
                    is_local_host(host);
    libcurl.free(host);
    libcurl.url_cleanup(url);
    return is_local;
}

int aws_container_url(struct span environment, struct buffer *out, struct error *err) {
    const char *path = aws_variable(environment, "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", NULL);
    const char *url = aws_variable(environment, "AWS_CONTAINER_CREDENTIALS_FULL_URI", NULL);
    if (!path && !url)
        return -ENOENT;
    if (path && *path != '/')
        return error_set(err, -ENOKEY,
                         "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI must start with a slash");
    if (!path && !text_after(url, "https://") && !(text_after(url, "http://") && is_local_url(url)))
        return error_set(err, -ENOKEY,
                         "AWS_CONTAINER_CREDENTIALS_FULL_URI must be https://, or http:// to "
                         "loopback or to the address of ECS's or EKS's agent");
    buffer_printf(out, "%s%s", path ? "http://" ECS_HOST : "", path ?: url);
    return out->failed ? -ENOMEM : 0;
}

static int ask(const struct aws_search *search, const char *url, struct aws_credentials *ret,
               struct error *err) {
    struct span environment = search->environment;
    const char *path = aws_variable(environment, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", NULL);
    AUTO(memory) char *token = NULL;
    int r = path ? aws_read_token(environment, path, &token, err) : 0;
    if (r < 0)
        return r;
    struct http_request request = {
        .url = url,
        .authorization =
            token ?: aws_variable(environment, "AWS_CONTAINER_AUTHORIZATION_TOKEN", NULL),
        .skips_proxy = is_local_url(url),
    };
    AUTO(buffer) struct buffer body = {0};
    r = http_ask(search, &request, &body, err);
    if (r < 0)
        return r;
    return aws_credentials_parse(buffer_span(&body), AWS_FORMAT_CONTAINER, ret, err);
}

int aws_container_ask(const struct aws_search *search, struct aws_credentials *ret,
                      struct error *err) {
    AUTO(buffer) struct buffer url = {0};
    int r = aws_container_url(search->environment, &url, err);
    if (r < 0)
        return r;
    r = ask(search, (const char *)url.data, ret, err);
    return r < 0 ? error_wrap(err, r, "the container's credentials endpoint") : 0;
}
