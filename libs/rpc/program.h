/* The main function of a service.
 *
 * It parses the common flags, sets up the log, claims KILN_DIR, listens on the service's private
 * unix socket and on --listen, serves health, reflection and statistics beside the program's own
 * services, and drains on SIGTERM or SIGINT, when idle, or when KILN_DIR is removed. */
#pragma once

#include <netdb.h>

#include "libs/base/flags.h"
#include "libs/rpc/standard.h"

struct rpc_host {
    struct rpc_server *server;
    const char *dir; /* KILN_DIR, absolute */
    int run_fd;      /* its run directory */
    const struct rpc_server_options *options;
    bool is_insecure;
    uint32_t drain_timeout_secs;
    struct rpc_identity *identity;
};

/* Refuses an address beyond loopback that the flags leave unguarded. `flag` is its name. */
int rpc_host_resolve(const struct rpc_host *host, const char *flag, const char *address,
                     struct addrinfo **ret, struct error *err);

struct rpc_program {
    const char *name;         /* "cache" for kiln-cache */
    const char *summary;      /* for --help */
    const struct flag *flags; /* its own, or NULL */
    void *context;

    /* Opens the program's state, and adds its services to host->server. */
    int (*start)(void *context, const struct rpc_host *host, struct error *err);
    /* Optional; called every second. Returns whether the program has had work since the last tick,
     * apart from gRPC calls. */
    bool (*tick)(void *context);
    /* Optional; called before the drain, for what the program serves beside gRPC. */
    void (*drain)(void *context);
    /* Optional; called after the last handler has returned, also if `start` failed. */
    void (*stop)(void *context);
};

/* Returns the exit status. */
int rpc_program_main(const struct rpc_program *program, char **argv);
