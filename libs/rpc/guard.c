#include "libs/rpc/guard.h"

#include <grpc/grpc_security.h>
#include <grpc/support/alloc.h>
#include <strings.h>

#include "libs/base/lock.h"
#include "libs/base/log.h"
#include "libs/base/text.h"
#include "libs/base/vector.h"
#include "libs/rpc/dead_connection.h"
#include "libs/rpc/tls.h"

struct guard {
    struct tls_files paths;
    struct gate *gate;
    /* Where the server listens, if callers there are known by their user. */
    VECTOR(struct endpoint) private_ports;
    pthread_mutex_t refreshing; /* guards the two below */
    struct tls_files read_texts;
    struct error trouble;

    /* A copy, so that no handshake waits for a file. */
    pthread_mutex_t mutex;
    grpc_ssl_server_certificate_config *next_config; /* until gRPC takes it */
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

int guard_new(const struct rpc_server_security *files, struct guard **ret, struct error *err) {
    if (files->client_authorities && !files->certificate)
        return error_set(err, -EINVAL,
                         "checking clients' certificates takes one for the server too");
    AUTO(guard) struct guard *guard = malloc(sizeof(*guard));
    if (!guard)
        return -ENOMEM;
    *guard = (struct guard){
        .paths = {files->certificate, files->key, files->client_authorities},
        .refreshing = PTHREAD_MUTEX_INITIALIZER,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
    };
    int r = refresh_tls(guard, err);
    if (r < 0)
        return r;
    r = gate_new(files, &guard->gate, err);
    if (r < 0)
        return r;
    *ret = MOVE(guard);
    return 0;
}

void guard_free(struct guard *guard) {
    if (!guard)
        return;
    grpc_ssl_server_certificate_config_destroy(guard->next_config);
    tls_files_cleanup(&guard->read_texts);
    gate_free(guard->gate);
    vector_cleanup(&guard->private_ports);
    free(guard);
}

struct gate *guard_gate(const struct guard *guard) {
    return guard->gate;
}

int guard_add_port(struct guard *guard, const char *address, int port, struct error *err) {
    AUTO(addresses) struct addrinfo *found = NULL;
    int r = addresses_resolve(address, &found, err);
    if (r < 0 || !gate_checks_users(guard->gate) || !addresses_are_loopback(found))
        return r;
    for (const struct addrinfo *entry = found; entry && r == 0; entry = entry->ai_next) {
        struct endpoint endpoint;
        endpoint_of_address(entry->ai_addr, &endpoint);
        endpoint.port = (uint16_t)port;
        r = vector_push(&guard->private_ports, endpoint);
    }
    return r;
}

void guard_refresh(struct guard *guard) {
    HOLD(&guard->refreshing);
    struct error err = {0};
    int r = refresh_tls(guard, &err);
    if (r > 0)
        log_info("loaded new certificates");
    else if (r < 0 && strcmp(err.message, guard->trouble.message) != 0)
        log_warning("keeping the old certificates for handshakes: %s", error_text(&err, r));
    guard->trouble = err;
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

static void find_token(const grpc_metadata_array *metadata, struct caller *caller) {
    static const char scheme[] = "Bearer ";
    for (size_t i = 0; i < metadata->count && !caller->has_token; i++) {
        const grpc_metadata *header = &metadata->metadata[i];
        const char *value = (const char *)GRPC_SLICE_START_PTR(header->value);
        size_t size = GRPC_SLICE_LENGTH(header->value);
        if (grpc_slice_str_cmp(header->key, "authorization") == 0 && size >= strlen(scheme) &&
            strncasecmp(value, scheme, strlen(scheme)) == 0)
            caller_set_token(caller, (struct span){value + strlen(scheme), size - strlen(scheme)});
    }
}

static void find_certificates(grpc_call *call, struct caller *caller) {
    static const char *const names[] = {GRPC_X509_PEM_CERT_PROPERTY_NAME,
                                        GRPC_X509_PEM_CERT_CHAIN_PROPERTY_NAME};
    grpc_auth_context *context = grpc_call_auth_context(call);
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        grpc_auth_property_iterator found =
            grpc_auth_context_find_properties_by_name(context, names[i]);
        const grpc_auth_property *pem = grpc_auth_property_iterator_next(&found);
        if (pem)
            buffer_printf(&caller->certificates, "%.*s", (int)pem->value_length, pem->value);
    }
    grpc_auth_context_release(context);
}

/* The caller may be the new connection's, so it is told to try again. */
static int refuse_if_ended(const struct endpoint *client, const struct endpoint *server,
                           struct error *err) {
    int r = dead_connection_exists(client, server);
    if (r < 0)
        return error_set(err, -EAGAIN, "cannot tell whose connection this is: %s", strerror(-r));
    return r ? error_set(err, -EAGAIN, "a connection from this port has just ended; retry") : 0;
}

/* Asked for each call: another user may have the same address and port a moment later. */
static int find_user(const struct guard *guard, grpc_call *call, struct caller *caller,
                     struct error *err) {
    char *peer = grpc_call_get_peer(call);
    struct endpoint client = {0};
    size_t count = endpoint_of_uri(peer, &client) ? guard->private_ports.count : 0;
    gpr_free(peer);
    int r = caller_identify_user(caller, &client, guard->private_ports.items, count, err);
    /* Afterwards, so that the call's connection was alive when the kernel named the user. */
    for (size_t i = 0; i < count && r == 0; i++)
        r = refuse_if_ended(&client, &guard->private_ports.items[i], err);
    return r;
}

int guard_admit(struct guard *guard, grpc_call *call, const grpc_metadata_array *metadata,
                struct permit *permit, struct error *err) {
    if (guard_is_local(call))
        return SCOPE_WRITE;
    int r = guard->private_ports.count ? find_user(guard, call, &permit->caller, err) : 0;
    if (r < 0)
        return r;
    find_token(metadata, &permit->caller);
    if (guard->paths.authorities)
        find_certificates(call, &permit->caller);
    return permit_issue(permit, guard->gate, err);
}
