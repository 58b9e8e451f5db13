#include "libs/rpc/guard.h"

#include <grpc/grpc_security.h>
#include <grpc/support/alloc.h>
#include <strings.h>

#include "libs/base/lock.h"
#include "libs/base/log.h"
#include "libs/base/text.h"
#include "libs/rpc/tls.h"

struct guard {
    struct tls_files paths;
    const char *tokens_path;
    pthread_mutex_t refreshing; /* guards the four below */
    struct tls_files read_texts;
    struct tokens read_tokens;
    struct error tls_trouble;
    struct error tokens_trouble;

    /* Copies, so that no call waits for a file. */
    pthread_mutex_t mutex;
    grpc_ssl_server_certificate_config *next_config; /* until gRPC takes it */
    struct tokens tokens;
};

static int refresh_tls(struct guard *guard, struct error *err) {
    int r = tls_files_refresh(&guard->paths, &guard->read_texts, err);
    if (r <= 0)
        return r;
    const struct tls_files *texts = &guard->read_texts;
    HOLD(&guard->mutex);
    grpc_ssl_server_certificate_config_destroy(guard->next_config);
    /* gRPC insists on authorities, even where it asks clients for no certificate. */
    guard->next_config = grpc_ssl_server_certificate_config_create(
        texts->authorities ?: texts->certificate,
        &(grpc_ssl_pem_key_cert_pair){texts->key, texts->certificate}, 1);
    return 1;
}

static int refresh_tokens(struct guard *guard, struct error *err) {
    int r = guard->tokens_path ? tokens_refresh(&guard->read_tokens, guard->tokens_path, err) : 0;
    if (r <= 0)
        return r;
    HOLD(&guard->mutex);
    tokens_cleanup(&guard->tokens);
    buffer_append(&guard->tokens.entries, guard->read_tokens.entries.data,
                  guard->read_tokens.entries.size);
    return 1;
}

int guard_new(const struct rpc_server_security *files, struct guard **ret, struct error *err) {
    if (files->client_authorities && !files->certificate)
        return error_set(err, -EINVAL,
                         "checking clients' certificates takes one for the server too");
    AUTO(guard) struct guard *guard = malloc(sizeof(*guard));
    if (!guard)
        return -ENOMEM;
    *guard = (struct guard){
        .paths = {files->certificate, files->key, files->client_authorities},
        .tokens_path = files->tokens,
        .refreshing = PTHREAD_MUTEX_INITIALIZER,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
    };
    int r = refresh_tls(guard, err);
    if (r < 0 || (r = refresh_tokens(guard, err)) < 0)
        return r;
    if (files->tokens && r == 0)
        return error_set(err, -EINVAL, "%s holds no token", files->tokens);
    *ret = MOVE(guard);
    return 0;
}

void guard_free(struct guard *guard) {
    if (!guard)
        return;
    grpc_ssl_server_certificate_config_destroy(guard->next_config);
    tls_files_cleanup(&guard->read_texts);
    tokens_cleanup(&guard->read_tokens);
    tokens_cleanup(&guard->tokens);
    free(guard);
}

static void refresh_aloud(struct guard *guard, int (*refresh)(struct guard *, struct error *),
                          const char *what, struct error *trouble) {
    struct error err = {0};
    int r = refresh(guard, &err);
    if (r > 0)
        log_info("loaded new %s", what);
    else if (r < 0 && strcmp(err.message, trouble->message) != 0)
        log_warning("keeping the old %s: %s", what, error_text(&err, r));
    *trouble = err;
}

void guard_refresh(struct guard *guard) {
    HOLD(&guard->refreshing);
    refresh_aloud(guard, refresh_tls, "certificates", &guard->tls_trouble);
    refresh_aloud(guard, refresh_tokens, "tokens", &guard->tokens_trouble);
}

static grpc_ssl_certificate_config_reload_status
fetch_config(void *context, grpc_ssl_server_certificate_config **ret) {
    struct guard *guard = context;
    HOLD(&guard->mutex);
    *ret = MOVE(guard->next_config);
    return *ret ? GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW
                : GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
}

grpc_server_credentials *guard_credentials(struct guard *guard) {
    if (!guard->paths.certificate)
        return grpc_insecure_server_credentials_create();
    return grpc_ssl_server_credentials_create_with_options(
        grpc_ssl_server_credentials_create_options_using_config_fetcher(
            guard->paths.authorities ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                                     : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE,
            fetch_config, guard));
}

/* Only the server's own user can open its socket. */
bool guard_is_local(grpc_call *call) {
    char *peer = grpc_call_get_peer(call);
    bool is_unix = text_after(peer, "unix:");
    gpr_free(peer);
    return is_unix;
}

int guard_scope_of(struct guard *guard, grpc_call *call, const grpc_metadata_array *metadata,
                   struct error *err) {
    static const char scheme[] = "Bearer ";
    if (!guard->tokens_path || guard_is_local(call))
        return SCOPE_WRITE;
    for (const grpc_metadata *header = metadata->metadata;
         header < metadata->metadata + metadata->count; header++) {
        const char *value = (const char *)GRPC_SLICE_START_PTR(header->value);
        size_t size = GRPC_SLICE_LENGTH(header->value);
        if (grpc_slice_str_cmp(header->key, "authorization") != 0 || size < strlen(scheme) ||
            strncasecmp(value, scheme, strlen(scheme)) != 0)
            continue;
        HOLD(&guard->mutex);
        struct span token = {value + strlen(scheme), size - strlen(scheme)};
        return (int)tokens_scope_of(&guard->tokens, token)
                   ?: error_set(err, -ENOKEY, "the server does not know this token");
    }
    return error_set(err, -ENOKEY,
                     "the server wants a token, as the header \"authorization: Bearer TOKEN\"");
}
