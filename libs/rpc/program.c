#include "libs/rpc/program.h"

#include <fcntl.h>
#include <netdb.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "libs/base/clock.h"
#include "libs/base/file.h"
#include "libs/base/log.h"
#include "libs/base/version.h"
#include "libs/local/local.h"
#include "libs/rpc/endpoint.h"
#include "libs/rpc/standard.h"

#define NOT_GIVEN UINT32_MAX

enum {
    DEFAULT_IDLE_TIMEOUT_SECS = 1800,
    ENCUMBERED_IDLE_TIMEOUT_SECS = 2,
    DEFAULT_DRAIN_TIMEOUT_SECS = 10,
    MAX_PROBE_CALLS = 16,
    MAX_PROBE_BYTES = 4096,
};

struct settings {
    char program[64];
    const char *dir;
    const char *listen;
    const char *health_listen;
    bool insecure;
    uint32_t idle_timeout_secs;
    uint32_t drain_timeout_secs;
    struct rpc_server_options server;
    enum log_level log_level;
    enum log_format log_format;
};

static int parse_flags(const struct rpc_program *program, char **argv, struct settings *settings) {
    const struct flag flags[] = {
        {"dir", FLAG_TEXT, &settings->dir, "DIR", "State and sockets. Default: ~/.cache/kiln."},
        {"listen", FLAG_TEXT, &settings->listen, "HOST:PORT", "Also serve gRPC over TCP."},
        {"health-listen", FLAG_TEXT, &settings->health_listen, "HOST:PORT",
         "Serve health checks alone here, without TLS, which Kubernetes' probes lack."},
        {"tls-cert", FLAG_TEXT, &settings->server.security.certificate, "FILE",
         "Serve TLS with this certificate and its chain, in PEM. Reloaded when it changes."},
        {"tls-key", FLAG_TEXT, &settings->server.security.key, "FILE", "The certificate's key."},
        {"tls-client-ca", FLAG_TEXT, &settings->server.security.client_authorities, "FILE",
         "Require of each client a certificate from one of these authorities."},
        {"auth-tokens", FLAG_TEXT, &settings->server.security.tokens, "FILE",
         "Require a bearer token. Each line is \"read-only TOKEN\" or \"read-write TOKEN\"."},
        {"allow-users", FLAG_TEXT, &settings->server.security.users, "LIST",
         "Whom else a loopback port without authentication admits, as alice,1001,@GROUP; or *."},
        {"insecure", FLAG_SWITCH, &settings->insecure, NULL,
         "Allow --listen beyond loopback without TLS or without authentication."},
        {"idle-timeout-secs", FLAG_NUMBER, &settings->idle_timeout_secs, "N",
         "Leave after this long without work; 0 is never. Default: 1800, or 0 with --listen."},
        {"drain-timeout-secs", FLAG_NUMBER, &settings->drain_timeout_secs, "N",
         "How long running calls get to finish after SIGTERM. Default: 10."},
        {"max-calls", FLAG_NUMBER, &settings->server.max_calls, "N",
         "Calls at once; more are refused. Default: 1024."},
        {"max-message-bytes", FLAG_NUMBER, &settings->server.max_message_bytes, "N",
         "The largest request. Default: 16777216."},
        {"max-buffer-size", FLAG_SIZE, &settings->server.max_buffer_bytes, "SIZE",
         "Memory for data in transit, and the same again for calls at work. Default: 512M."},
        {"stall-timeout-ms", FLAG_NUMBER, &settings->server.stall_timeout_ms, "N",
         "End a call whose client neither sends nor takes a message for so long. Default: 30000."},
        {"max-connection-age-ms", FLAG_NUMBER, &settings->server.max_connection_age_ms, "N",
         "Have clients connect anew after so long, and so find new replicas. Default: never."},
        {"log-level", FLAG_CHOICE, &settings->log_level, LOG_LEVEL_NAMES, "Default: info."},
        {"log-format", FLAG_CHOICE, &settings->log_format, LOG_FORMAT_NAMES, "Default: text."},
        {.type = FLAG_TABLE, .target = (void *)program->flags},
        {0},
    };
    return flags_handle(settings->program, program->summary, flags, argv + 1);
}

int rpc_host_resolve(const struct rpc_host *host, const char *flag, const char *address,
                     struct addrinfo **ret, struct error *err) {
    AUTO(addresses) struct addrinfo *found = NULL;
    struct error cause = {0};
    int r = addresses_resolve(address, &found, &cause);
    if (r < 0)
        return error_set(err, r, "%s %s", flag, cause.message);
    const struct rpc_server_security *security = &host->options->security;
    bool authenticates = security->tokens || security->client_authorities;
    if (!addresses_are_loopback(found) && !host->is_insecure &&
        !(security->certificate && authenticates))
        return error_set(
            err, -EPERM,
            "%s %s is reachable from other machines, so it takes TLS (--tls-cert) "
            "and authentication (--auth-tokens or --tls-client-ca), or else --insecure",
            flag, address);
    if (ret)
        *ret = MOVE(found);
    return 0;
}

static int open_listeners(const struct rpc_program *program, const struct settings *settings,
                          const struct rpc_host *host, struct error *err) {
    if (settings->listen) {
        int port = rpc_server_listen(host->server, settings->listen, err);
        if (port < 0)
            return port;
        char *address = host->identity->address;
        snprintf(address, sizeof(host->identity->address), "%.*s:%d",
                 (int)(strrchr(settings->listen, ':') - settings->listen), settings->listen, port);
        log_info("listening on %s", address);
    }
    char address[sizeof(struct local_path) + sizeof("unix:")];
    snprintf(address, sizeof(address), "unix:%s",
             local_path_of(host->run_fd, program->name, ".sock").text);
    if (rpc_server_listen(host->server, address, NULL) < 0)
        return error_set(err, -EIO, "cannot create %s/run/%s.sock", host->dir, program->name);
    return 0;
}

static int serve_probes(const char *address, const struct rpc_host *host, struct rpc_server **ret,
                        struct error *err) {
    struct rpc_host unguarded = *host;
    unguarded.is_insecure = true;
    struct rpc_server_options options = {MAX_PROBE_CALLS, .max_message_bytes = MAX_PROBE_BYTES,
                                         .security.users = RPC_ALL_USERS};
    int r = rpc_host_resolve(&unguarded, "--health-listen", address, NULL, err);
    if (r < 0 || (r = rpc_server_new(&options, ret, err)) < 0 ||
        (r = rpc_add_health(*ret, host->server, err)) < 0 ||
        (r = rpc_server_listen(*ret, address, err)) < 0)
        return r;
    log_info("health checks are on port %d", r);
    return rpc_server_start(*ret, err);
}

static sigset_t stop_signals(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    return signals;
}

/* Returns the reason. */
static const char *wait_for_end(const struct rpc_program *program, const struct settings *settings,
                                struct rpc_server *server, int lock_fd) {
    sigset_t signals = stop_signals();
    uint64_t seen_call_count = 0;
    for (int64_t busy_ns = clock_monotonic_ns();;) {
        if (sigtimedwait(&signals, NULL, &(struct timespec){.tv_sec = 1}) > 0)
            return "asked to stop";
        struct stat lock;
        if (fstat(lock_fd, &lock) == 0 && lock.st_nlink == 0)
            return "KILN_DIR was removed";
        if (rpc_server_is_deaf(server))
            return "it can accept no more connections";

        rpc_server_reload(server);
        struct rpc_server_load load = rpc_server_load(server);
        bool busy = program->tick && program->tick(program->context);
        if (busy || load.active_call_count > 0 || load.started_call_count != seen_call_count)
            busy_ns = clock_monotonic_ns();
        seen_call_count = load.started_call_count;
        if (settings->idle_timeout_secs &&
            clock_monotonic_ns() - busy_ns >= settings->idle_timeout_secs * NS_PER_SECOND)
            return "idle";
    }
}

static int serve(const struct rpc_program *program, const struct settings *settings,
                 struct rpc_host *host, int lock_fd, struct error *err) {
    AUTO(rpc_server) struct rpc_server *server = NULL;
    AUTO(rpc_server) struct rpc_server *probes = NULL;
    int r = rpc_server_new(&settings->server, &server, err);
    host->server = host->identity->server = server;
    if (r < 0 || (r = program->start(program->context, host, err)) < 0 ||
        (r = rpc_add_stats(host->identity, err)) < 0 ||
        (r = rpc_add_health(server, server, err)) < 0 ||
        (r = rpc_add_reflection(server, err)) < 0 ||
        (r = open_listeners(program, settings, host, err)) < 0 ||
        (r = rpc_server_start(server, err)) < 0 ||
        (settings->health_listen &&
         (r = serve_probes(settings->health_listen, host, &probes, err)) < 0))
        return r;
    log_info("version %s serves %s as process %d", KILN_VERSION, host->dir, getpid());

    log_info("draining: %s", wait_for_end(program, settings, server, lock_fd));
    if (program->drain)
        program->drain(program->context);
    uint64_t timeout_ms = (uint64_t)settings->drain_timeout_secs * 1000;
    rpc_server_drain(server, timeout_ms > UINT32_MAX ? UINT32_MAX : (uint32_t)timeout_ms);
    if (rpc_server_is_deaf(server))
        return error_set(err, -EMFILE, "it could not accept a connection: see `ulimit -n`");
    return 0;
}

static int run(const struct rpc_program *program, const struct settings *settings,
               struct error *err) {
    char dir[PATH_MAX];
    struct rpc_identity identity = {.name = settings->program, .start_ns = clock_monotonic_ns()};
    struct rpc_host host = {.dir = dir,
                            .options = &settings->server,
                            .is_insecure = settings->insecure,
                            .drain_timeout_secs = settings->drain_timeout_secs,
                            .identity = &identity};
    int r = settings->listen ? rpc_host_resolve(&host, "--listen", settings->listen, NULL, err) : 0;
    if (r < 0 || (r = local_find_dir(settings->dir, dir, err)) < 0)
        return r;
    AUTO(fd) int run_fd = local_open_run_dir(dir, err);
    if (run_fd < 0)
        return run_fd;
    AUTO(fd) int lock_fd = local_claim(run_fd, program->name, err);
    if (lock_fd < 0)
        return lock_fd;

    host.run_fd = run_fd;
    r = serve(program, settings, &host, lock_fd, err);
    if (program->stop)
        program->stop(program->context);
    return r;
}

static const int resources[] = {RLIMIT_FSIZE, RLIMIT_CPU, RLIMIT_AS, RLIMIT_DATA, RLIMIT_NOFILE};

/* Whether whoever started the service left it something that it cannot shed: a tracer that waits
 * for its end, or a hard limit that would hamper later builds. */
static bool is_encumbered(void) {
    for (size_t i = 0; i < ARRAY_SIZE(resources); i++) {
        struct rlimit limit;
        if (resources[i] != RLIMIT_NOFILE && getrlimit(resources[i], &limit) == 0 &&
            limit.rlim_max != RLIM_INFINITY)
            return true;
    }
    AUTO(buffer) struct buffer status = {0};
    static const char untraced[] = "\nTracerPid:\t0\n";
    return file_read(AT_FDCWD, "/proc/self/status", 1 << 20, &status) == 0 &&
           !memmem(status.data, status.size, untraced, strlen(untraced));
}

static uint32_t default_idle_timeout_secs(const struct settings *settings) {
    if (settings->listen)
        return 0;
    if (!is_encumbered())
        return DEFAULT_IDLE_TIMEOUT_SECS;
    log_warning("started under a tracer or a hard ulimit, so it leaves after %d s without work",
                ENCUMBERED_IDLE_TIMEOUT_SECS);
    return ENCUMBERED_IDLE_TIMEOUT_SECS;
}

/* A service that some build started must not live under that build's limits and umask. */
static void prepare_process(void) {
    for (size_t i = 0; i < ARRAY_SIZE(resources); i++) {
        struct rlimit limit;
        if (getrlimit(resources[i], &limit) == 0)
            setrlimit(resources[i], &(struct rlimit){limit.rlim_max, limit.rlim_max});
    }
    umask(0077);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    sigset_t signals = stop_signals();
    sigprocmask(SIG_BLOCK, &signals, NULL);
}

int rpc_program_main(const struct rpc_program *program, char **argv) {
    static struct settings settings = {
        .idle_timeout_secs = NOT_GIVEN,
        .drain_timeout_secs = DEFAULT_DRAIN_TIMEOUT_SECS,
        .log_level = LOG_LEVEL_INFO,
    };
    snprintf(settings.program, sizeof(settings.program), "kiln-%s", program->name);
    int status = parse_flags(program, argv, &settings);
    if (status >= 0)
        return status;
    log_configure(settings.program, settings.log_level, settings.log_format);
    prepare_process();
    if (settings.idle_timeout_secs == NOT_GIVEN)
        settings.idle_timeout_secs = default_idle_timeout_secs(&settings);

    struct error err = {0};
    int r = run(program, &settings, &err);
    if (r < 0)
        log_error("%s", error_text(&err, r));
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
