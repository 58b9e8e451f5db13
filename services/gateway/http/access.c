/* Who may ask. A browser's sign-in keeps the token in a cookie that no script can read, so any
 * replica of the gateway takes it, and it ends when the token does. */
#include <gnutls/gnutls.h>
#include <gnutls/x509.h>

#include "libs/base/text.h"
#include "services/gateway/http/site.h"
#include "services/gateway/http/source.h"

#define COOKIE "kiln_token"

int access_check_source(struct exchange *exchange) {
    struct request_source source = {
        .path = exchange->path,
        .host = exchange_header(exchange, "Host"),
        .origin = exchange_header(exchange, "Origin"),
        .fetch_site = exchange_header(exchange, "Sec-Fetch-Site"),
    };
    return source_check(&source, exchange->site->options, exchange->site->url, &exchange->err);
}

static bool has_trusted_certificate(const struct exchange *exchange) {
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(exchange->connection, MHD_CONNECTION_INFO_GNUTLS_SESSION);
    gnutls_typed_vdata_st purpose = {GNUTLS_DT_KEY_PURPOSE_OID, (void *)GNUTLS_KP_TLS_WWW_CLIENT,
                                     0};
    unsigned faults = 1;
    return info && gnutls_certificate_verify_peers(info->tls_session, &purpose, 1, &faults) == 0 &&
           faults == 0;
}

static const char *bearer_of(const struct exchange *exchange) {
    static const char scheme[] = "Bearer ";
    const char *header = exchange_header(exchange, "Authorization");
    return header && strncasecmp(header, scheme, strlen(scheme)) == 0 ? header + strlen(scheme)
                                                                      : NULL;
}

static void find_certificates(const struct exchange *exchange, struct caller *caller) {
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(exchange->connection, MHD_CONNECTION_INFO_GNUTLS_SESSION);
    unsigned count = 0;
    const gnutls_datum_t *chain = gnutls_certificate_get_peers(info->tls_session, &count);
    for (unsigned i = 0; chain && i < count; i++) {
        gnutls_datum_t pem;
        if (gnutls_pem_base64_encode2("CERTIFICATE", &chain[i], &pem) < 0)
            return;
        buffer_printf(&caller->certificates, "%.*s", (int)pem.size, (const char *)pem.data);
        gnutls_free(pem.data);
    }
}

static int find_token(const struct exchange *exchange, struct caller *caller) {
    const char *cookie = MHD_lookup_connection_value(exchange->connection, MHD_COOKIE_KIND, COOKIE);
    AUTO(memory) char *token = strdup(bearer_of(exchange) ?: cookie ?: "");
    if (!token)
        return -ENOMEM;
    if (!bearer_of(exchange))
        MHD_http_unescape(token);
    if (*token)
        caller_set_token(caller, span_of_text(token));
    return 0;
}

static int find_user(struct exchange *exchange, struct caller *caller) {
    int fd = MHD_get_connection_info(exchange->connection, MHD_CONNECTION_INFO_CONNECTION_FD)
                 ->connect_fd;
    struct endpoint client = {0}, server = {0};
    bool is_connected = endpoint_of_socket_peer(fd, &client) && endpoint_of_socket(fd, &server);
    int r = caller_identify_user(caller, &client, &server, is_connected ? 1 : 0, &exchange->err);
    /* Once a connection is reset, its two ends may be those of another user's. */
    if (r == 0 && !endpoint_of_socket_peer(fd, &client))
        return error_set(&exchange->err, -EACCES, "the connection was reset");
    return r;
}

int access_admit_client(struct exchange *exchange, struct permit *permit) {
    struct site *site = exchange->site;
    if (site->security->client_authorities) {
        if (!has_trusted_certificate(exchange))
            return error_set(&exchange->err, -EACCES,
                             "the gateway wants a client certificate that it trusts");
        find_certificates(exchange, &permit->caller);
    }
    int r = site->checks_users ? find_user(exchange, &permit->caller)
                               : find_token(exchange, &permit->caller);
    if (r < 0)
        return r;
    permit->needed = SCOPE_READ;
    r = permit_issue(permit, site->gate, &exchange->err);
    return r < 0 ? r : 0;
}

int access_check_client(struct exchange *exchange) {
    AUTO(permit) struct permit permit = {0};
    return access_admit_client(exchange, &permit);
}

static enum MHD_Result set_cookie(struct exchange *exchange, const char *token) {
    const struct site *site = exchange->site;
    bool uses_tls =
        site->security->certificate || text_after(site->options->public_url ?: "", "https:");
    AUTO(buffer) struct buffer cookie = {0};
    buffer_printf(&cookie, COOKIE "=");
    for (const char *c = token; *c; c++)
        buffer_printf(&cookie, strchr("\",;\\%", *c) ? "%%%02X" : "%c", *c);
    buffer_printf(&cookie, "; Path=/; HttpOnly; SameSite=Strict%s%s", uses_tls ? "; Secure" : "",
                  *token ? "" : "; Max-Age=0");
    struct MHD_Response *response =
        cookie.failed ? NULL : MHD_create_response_from_buffer(0, "", MHD_RESPMEM_PERSISTENT);
    if (response)
        MHD_add_response_header(response, "Set-Cookie", (char *)cookie.data);
    return reply_with(exchange, MHD_HTTP_OK, "text/plain", response);
}

enum MHD_Result access_sign_in(struct exchange *exchange) {
    int r = access_check_client(exchange);
    if (r == 0 && (!exchange->site->security->tokens || !bearer_of(exchange)))
        r = error_set(&exchange->err, -EINVAL,
                      "signing in takes a token, and a gateway that has some");
    return r < 0 ? reply_error(exchange, r) : set_cookie(exchange, bearer_of(exchange));
}

enum MHD_Result access_sign_out(struct exchange *exchange) {
    return set_cookie(exchange, "");
}
