/* The way to one shared store, as a launcher's variables describe it. Safe for any thread. */
#pragma once

#include "libs/base/digest.h"
#include "libs/reapi/client.h"
#include "libs/rpc/store_client.h"

struct remote_settings {
    struct digest identity; /* of all that makes a remote */
    const char *url;        /* NULL if there is none. To show it, use shown_url_of */
    int64_t timeout_ns;
    bool is_read_only;
    struct span environment; /* as a query has it; the strings point there */
};

int remote_settings_read(struct span environment, struct remote_settings *ret, struct error *err);

struct remote_connection;
/* It sends nothing yet. */
int remote_connection_new(const struct remote_settings *settings, struct remote_connection **ret,
                          struct error *err);
/* After its calls. Accepts NULL. */
void remote_connection_free(struct remote_connection *connection);
DEFINE_AUTO(remote_connection)
/* Ends the calls under way, and fails all that follow. */
void remote_connection_abort(struct remote_connection *connection);

/* It has no deadline and no abilities yet. */
struct reapi remote_connection_client(const struct remote_connection *connection);
bool remote_connection_compresses(const struct remote_connection *connection);
