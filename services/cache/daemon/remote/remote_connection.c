#include "services/cache/daemon/remote/remote_connection.h"

#include "libs/base/clock.h"
#include "libs/base/sha256.h"
#include "libs/base/text.h"
#include "libs/direct_s3/direct_s3.h"
#include "libs/rpc/store_client.h"
#include "services/cache/daemon/validate/environment.h"

enum {
    DEFAULT_TIMEOUT_MS = 2000,
    /* A launcher gives the daemon 30 s in all. */
    MAX_TIMEOUT_MS = 10000,
};

/* It has either a bucket or a client. */
struct remote_connection {
    struct direct_s3 *bucket;
    struct rpc_url url;
    bool compresses;
    struct rpc_client *client;
};

static const char *read_variable(const void *environment, const char *name) {
    const char *value = environment_value(*(const struct span *)environment, name);
    return value && *value ? value : NULL;
}

int remote_settings_read(struct span environment, struct remote_settings *ret, struct error *err) {
    static const char *const names[] = {"KILN_REMOTE", "KILN_REMOTE_TIMEOUT_MS",
                                        "KILN_REMOTE_COMPRESSION", RPC_STORE_VARIABLES};
    static const char *const files[] = {"KILN_TLS_CA", "KILN_CLIENT_CERT", "KILN_CLIENT_KEY",
                                        "KILN_TOKEN_FILE", RPC_STORE_FILE_VARIABLES};
    *ret = (struct remote_settings){.url = read_variable(&environment, "KILN_REMOTE"),
                                    .environment = environment};
    if (!ret->url)
        return 0;
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        if (*(read_variable(&environment, files[i]) ?: "/") != '/')
            return error_set(err, -EINVAL, "%s must be an absolute path", files[i]);
    const char *timeout = read_variable(&environment, "KILN_REMOTE_TIMEOUT_MS");
    unsigned long timeout_ms = timeout ? strtoul(timeout, NULL, 10) : DEFAULT_TIMEOUT_MS;
    if (timeout &&
        (timeout[strspn(timeout, "0123456789")] || timeout_ms == 0 || timeout_ms > MAX_TIMEOUT_MS))
        return error_set(err, -EINVAL, "KILN_REMOTE_TIMEOUT_MS must be a number from 1 to %d",
                         MAX_TIMEOUT_MS);
    ret->timeout_ns = (int64_t)timeout_ms * NS_PER_MS;
    ret->is_read_only = text_is_on(read_variable(&environment, "KILN_REMOTE_READ_ONLY"));
    struct sha256 hash;
    sha256_start(&hash);
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        const char *value = read_variable(&environment, names[i]) ?: "";
        sha256_add(&hash, (struct span){value, strlen(value) + 1});
    }
    if (direct_s3_is_url(ret->url))
        direct_s3_hash_settings(environment, &hash);
    ret->identity = sha256_finish(&hash);
    return 0;
}

static int open_client(struct remote_connection *connection, const struct remote_settings *settings,
                       struct error *err) {
    int r = rpc_client_new_store(settings->url, read_variable, &settings->environment,
                                 (struct rpc_client_options){0}, &connection->url,
                                 &connection->client, err);
    if (r < 0)
        return r;
    const char *compression = read_variable(&settings->environment, "KILN_REMOTE_COMPRESSION");
    connection->compresses = compression ? text_is_on(compression) : !connection->url.is_loopback;
    return 0;
}

int remote_connection_new(const struct remote_settings *settings, struct remote_connection **ret,
                          struct error *err) {
    AUTO(remote_connection) struct remote_connection *connection = calloc(1, sizeof(*connection));
    if (!connection)
        return -ENOMEM;
    int r = direct_s3_is_url(settings->url)
                ? direct_s3_new(settings->url, settings->environment, &connection->bucket, err)
                : open_client(connection, settings, err);
    if (r < 0)
        return r;
    *ret = MOVE(connection);
    return 0;
}

void remote_connection_free(struct remote_connection *connection) {
    if (!connection)
        return;
    direct_s3_free(connection->bucket);
    rpc_client_free(connection->client);
    free(connection);
}

void remote_connection_abort(struct remote_connection *connection) {
    if (connection->bucket)
        direct_s3_abort(connection->bucket);
    else
        rpc_client_abort(connection->client);
}

struct reapi remote_connection_client(const struct remote_connection *connection) {
    if (connection->bucket)
        return direct_s3_client(connection->bucket);
    return (struct reapi){.client = *connection->client, .instance = connection->url.path};
}

bool remote_connection_compresses(const struct remote_connection *connection) {
    return connection->compresses;
}
