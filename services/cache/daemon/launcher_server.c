#include "services/cache/daemon/launcher_server.h"

#include <poll.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "libs/base/clock.h"
#include "libs/base/log.h"
#include "libs/local/local.h"
#include "services/cache/action/layout.h"
#include "services/cache/daemon/lookup.h"
#include "services/cache/daemon/remote/remotes.h"
#include "services/cache/daemon/store_run.h"

enum {
    MAX_WORKERS = 256,
    WORKER_STACK_BYTES = 4 << 20,
    /* A launcher that is silent for longer has been stopped, and must not keep a thread. */
    SILENCE_TIMEOUT_MS = 30000,
    SETTLE_TIMEOUT_MS = 1000,
    STORE_TIMEOUT_MS = 5000,
    ACCEPT_RETRY_MS = 10,
};

struct worker {
    struct launcher_server *server;
    pthread_t thread;
    atomic_uint hit_step;   /* odd from a hit's answer until it is counted */
    atomic_uint store_step; /* odd from a store's early answer until the entry is there */
    _Atomic int64_t store_deadline_ns; /* up to which others wait for that */
};

struct launcher_server {
    struct cache *cache;
    int run_fd;
    int listen_fd;
    struct view view;
    atomic_bool had_connection;
    atomic_bool stopping;
    atomic_uint idle_count;

    pthread_mutex_t mutex; /* for adding workers */
    atomic_uint worker_count;
    struct worker workers[MAX_WORKERS];
};

struct connection {
    struct channel channel;
    struct worker *worker;
    struct cache *cache;
    struct buffer frame;
    struct buffer answer;
    struct hit *hit;
    bool is_answered;
};

static int wait_for_launcher(struct channel *channel, short events) {
    const struct launcher_server *server = ((struct connection *)channel)->worker->server;
    for (int waited_ms = 0; waited_ms < SILENCE_TIMEOUT_MS; waited_ms += 1000) {
        if (poll(&(struct pollfd){.fd = channel->fd, .events = events}, 1, 1000) != 0)
            return 0;
        if (server->stopping)
            break;
    }
    return -ETIMEDOUT;
}

static void wait_while_odd(const atomic_uint *step, int64_t deadline_ns) {
    unsigned seen = *step;
    while (seen % 2 && *step == seen && clock_monotonic_ns() < deadline_ns)
        clock_sleep_ns(NS_PER_MS / 10);
}

/* So that a command finds the entry of one that has ended before it began. */
static void wait_for_stores(const struct launcher_server *server) {
    for (unsigned i = 0; i < server->worker_count; i++)
        wait_while_odd(&server->workers[i].store_step, server->workers[i].store_deadline_ns);
}

static void serve_hit(struct connection *connection) {
    connection->worker->hit_step++;
    struct delivery delivery;
    if (channel_send(&connection->channel, FRAME_HIT, buffer_span(&connection->hit->encoded)) >=
            0 &&
        channel_receive(&connection->channel, &connection->frame) == FRAME_DELIVERED &&
        connection->frame.size == sizeof(delivery)) {
        memcpy(&delivery, connection->frame.data, sizeof(delivery));
        /* Otherwise the launcher goes on, and is counted then. */
        if (delivery.outcome == DELIVERY_DONE)
            cache_count_hit(connection->cache, connection->hit, &delivery);
    }
    connection->worker->hit_step++;
}

/* Paths mean nothing across namespaces: the daemon would check other files than the tool reads. */
static int check_request(struct connection *connection, const struct cursor *in,
                         const struct query *query, struct error *err) {
    if (!cursor_is_done(in))
        return -EBADMSG;
    if (memcmp(&query->view, &connection->worker->server->view, sizeof(query->view)) == 0)
        return 0;
    cache_count_uncached(connection->cache,
                         &(struct miss){.cause = cause_of_reason(REASON_OTHER_NAMESPACE, NULL)});
    return error_set(err, -EXDEV,
                     "kiln-cache runs in another mount namespace; give each container its own "
                     "KILN_DIR, or run `kiln down`");
}

struct asked_expansion {
    bool has_asked;
    bool has_expansion;
    struct buffer frame;
    struct expansion expansion; /* points into `frame` */
};

/* The launcher at the other end of a search. */
struct launcher_expander {
    struct expander expander;
    struct channel *channel;
    bool is_lost; /* an answer that comes late must not be taken for that to the next question */
    struct asked_expansion asked[EXPANSION_KIND_COUNT];
};

static const struct expansion *ask_for_expansion(struct expander *expander,
                                                 enum expansion_kind kind) {
    struct launcher_expander *launcher = (struct launcher_expander *)expander;
    struct asked_expansion *asked = &launcher->asked[kind];
    if (!asked->has_asked && !launcher->is_lost) {
        uint8_t body = kind;
        launcher->is_lost =
            channel_send(launcher->channel, FRAME_EXPAND, (struct span){&body, 1}) < 0 ||
            channel_receive(launcher->channel, &asked->frame) != FRAME_EXPANDED;
        struct cursor in = cursor_over(buffer_span(&asked->frame));
        asked->expansion = expansion_decode(&in);
        asked->has_expansion = !launcher->is_lost && cursor_is_done(&in);
    }
    asked->has_asked = true;
    return asked->has_expansion ? &asked->expansion : NULL;
}

/* These return the type of the answer, and leave its body in the connection. */

static int serve_lookup(struct connection *connection, struct cursor *in, struct error *err) {
    struct query query = query_decode(in);
    int r = check_request(connection, in, &query, err);
    if (r < 0)
        return r;
    r = cache_lookup(connection->cache, &query, connection->hit);
    if (r < 0)
        return r;
    return r > 0 ? FRAME_HIT : FRAME_MISS;
}

static int serve_search(struct connection *connection, struct cursor *in, struct error *err) {
    struct search search = search_decode(in);
    int r = check_request(connection, in, &search.query, err);
    if (r < 0)
        return r;
    wait_for_stores(connection->worker->server);
    struct cause cause = {0};
    struct error notice = {0};
    struct launcher_expander launcher = {{ask_for_expansion}, .channel = &connection->channel};
    r = cache_search(connection->cache, &search, &launcher.expander, connection->hit, &cause,
                     &notice);
    for (size_t i = 0; i < ARRAY_SIZE(launcher.asked); i++)
        buffer_cleanup(&launcher.asked[i].frame);
    cache_expect_run(connection->cache);
    if (r < 0)
        return r;
    cause_encode(&cause, &connection->answer);
    buffer_put_string(&connection->answer, notice.message);
    return r > 0 ? FRAME_HIT : FRAME_MISS;
}

struct waiting_launcher {
    struct waiter waiter;
    struct connection *connection;
};

static void answer_early(struct waiter *waiter, const struct cause *cause) {
    struct connection *connection = ((struct waiting_launcher *)waiter)->connection;
    connection->worker->store_deadline_ns = clock_monotonic_ns() + STORE_TIMEOUT_MS * NS_PER_MS;
    connection->worker->store_step++;
    connection->is_answered = true;
    cause_encode(cause, &connection->answer);
    channel_send(&connection->channel, FRAME_DONE, buffer_span(&connection->answer));
}

static int serve_store(struct connection *connection, struct cursor *in, struct error *err) {
    struct record record;
    record_decode(in, &record);
    int r = check_request(connection, in, &record.search.query, err);
    if (r < 0)
        return r;
    struct waiting_launcher launcher = {{answer_early}, connection};
    r = cache_store(connection->cache, &record, &launcher.waiter, err);
    connection->worker->store_step += connection->is_answered;
    if (r < 0)
        return r;
    cause_encode(&record.miss.cause, &connection->answer);
    return FRAME_DONE;
}

static int serve_uncached(struct connection *connection, struct cursor *in) {
    struct miss miss;
    miss_decode(in, &miss);
    if (!cursor_is_done(in))
        return -EBADMSG;
    cache_count_uncached(connection->cache, &miss);
    return FRAME_DONE;
}

static int serve_audited(struct connection *connection, struct cursor *in) {
    struct audit_report report;
    audit_report_decode(in, &report);
    if (!cursor_is_done(in))
        return -EBADMSG;
    cache_take_audit(connection->cache, &report);
    return FRAME_DONE;
}

static int serve_digest(struct connection *connection, struct cursor *in) {
    const char *path = cursor_string(in);
    struct stamp stamp = stamp_decode(in);
    struct digest digest;
    if (!cursor_is_done(in))
        return -EBADMSG;
    if (cache_digest(connection->cache, path, &stamp, &digest) < 0)
        return FRAME_MISS;
    buffer_append(&connection->answer, &digest, sizeof(digest));
    return FRAME_DONE;
}

static int serve_unshare(struct connection *connection, struct cursor *in) {
    const char *path = cursor_string(in);
    if (!cursor_is_done(in))
        return -EBADMSG;
    int r = cache_unshare(connection->cache, path);
    return r < 0 ? r : FRAME_DONE;
}

static int serve_watch(struct connection *connection, struct cursor *in, struct error *err) {
    uint64_t run_id = cursor_number(in);
    const char *path = cursor_string(in);
    bool is_renamed = cursor_number(in);
    if (!cursor_is_done(in) || !run_id)
        return -EBADMSG;
    int r = cache_watch(connection->cache, run_id, path, is_renamed, err);
    if (r == -ENOENT)
        return FRAME_MISS;
    return r < 0 ? r : FRAME_DONE;
}

static int serve_build(struct connection *connection, struct cursor *in, bool begins,
                       struct error *err) {
    struct build_notice notice = build_notice_decode(in);
    if (!cursor_is_done(in))
        return -EBADMSG;
    struct remotes *remotes = cache_remotes(connection->cache);
    if (begins) {
        int r = remotes_begin_build(remotes, &notice, err);
        return r < 0 ? r : FRAME_DONE;
    }
    wait_for_stores(connection->worker->server);
    remotes_end_build(remotes, &notice);
    return FRAME_DONE;
}

static int serve_request(struct connection *connection, int type, struct error *err) {
    struct cursor in = cursor_over(buffer_span(&connection->frame));
    switch (type) {
    case FRAME_LOOKUP:
        return serve_lookup(connection, &in, err);
    case FRAME_SEARCH:
        return serve_search(connection, &in, err);
    case FRAME_DIGEST:
        return serve_digest(connection, &in);
    case FRAME_STORE:
        return serve_store(connection, &in, err);
    case FRAME_UNCACHED:
        return serve_uncached(connection, &in);
    case FRAME_AUDITED:
        return serve_audited(connection, &in);
    case FRAME_UNSHARE:
        return serve_unshare(connection, &in);
    case FRAME_WATCH:
        return serve_watch(connection, &in, err);
    case FRAME_BUILD_BEGINS:
    case FRAME_BUILD_ENDS:
        return serve_build(connection, &in, type == FRAME_BUILD_BEGINS, err);
    case FRAME_PING:
        cache_expect_run(connection->cache);
        return FRAME_DONE;
    default:
        return type < 0 ? type : -EBADMSG;
    }
}

static void connection_cleanup(struct connection *connection) {
    hit_cleanup(connection->hit);
    buffer_cleanup(&connection->answer);
    buffer_cleanup(&connection->frame);
}

static void serve(struct worker *worker, int fd) {
    struct hit hit;
    hit_init(&hit);
    AUTO(connection)
    struct connection connection = {
        {fd, wait_for_launcher}, worker, worker->server->cache, .hit = &hit};
    int type = channel_receive(&connection.channel, &connection.frame);
    /* Silence or a hang-up is a launcher that was stopped or killed. */
    if (type == -EPIPE || type == -ECONNRESET || type == -ETIMEDOUT)
        return;
    struct error err = {0};
    int r = serve_request(&connection, type, &err);
    if (r < 0) {
        const char *text = error_text(&err, r);
        log_write(r == -EXDEV ? LOG_LEVEL_DEBUG : LOG_LEVEL_WARNING, "launcher: %s", text);
        if (!connection.is_answered)
            channel_send(&connection.channel, FRAME_REFUSED, (struct span){text, strlen(text)});
    } else if (r == FRAME_HIT) {
        serve_hit(&connection);
    } else if (!connection.is_answered) {
        channel_send(&connection.channel, r, buffer_span(&connection.answer));
    }
}

static int add_worker(struct launcher_server *server);

static void *work(void *argument) {
    struct worker *worker = argument;
    struct launcher_server *server = worker->server;
    for (;;) {
        AUTO(fd) int fd = accept4(server->listen_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0 && server->stopping)
            return NULL;
        if (fd < 0) {
            clock_sleep_ns(ACCEPT_RETRY_MS * NS_PER_MS);
            continue;
        }
        server->had_connection = true;
        if (--server->idle_count == 0)
            add_worker(server);
        if (local_peer(fd) >= 0)
            serve(worker, fd);
        server->idle_count++;
    }
}

static int add_worker(struct launcher_server *server) {
    int r = 0;
    pthread_mutex_lock(&server->mutex);
    if (!server->stopping && server->worker_count < MAX_WORKERS) {
        struct worker *worker = &server->workers[server->worker_count];
        worker->server = server;
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        pthread_attr_setstacksize(&attributes, WORKER_STACK_BYTES);
        server->idle_count++;
        server->worker_count++;
        r = -pthread_create(&worker->thread, &attributes, work, worker);
        pthread_attr_destroy(&attributes);
        if (r < 0) {
            server->idle_count--;
            server->worker_count--;
        }
    }
    pthread_mutex_unlock(&server->mutex);
    return r;
}

static int listen_for_launchers(struct launcher_server *server) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof(address.sun_path), "%s",
             local_path_of(server->run_fd, LAUNCHER_SOCKET, "").text);
    unlinkat(server->run_fd, LAUNCHER_SOCKET, 0);
    server->listen_fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (server->listen_fd < 0 ||
        bind(server->listen_fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        listen(server->listen_fd, SOMAXCONN) < 0)
        return negative_errno();
    return 0;
}

int launcher_server_start(struct cache *cache, int run_fd, struct launcher_server **ret,
                          struct error *err) {
    AUTO(launcher_server) struct launcher_server *server = calloc(1, sizeof(*server));
    if (!server)
        return -ENOMEM;
    server->cache = cache;
    server->run_fd = run_fd;
    server->listen_fd = -1;
    pthread_mutex_init(&server->mutex, NULL);
    launcher_server_tick(server);
    int r = view_of_self(&server->view);
    if (r < 0)
        return error_wrap(err, r, "identify the root mount, which takes Linux 5.8");
    r = listen_for_launchers(server);
    if (r == 0)
        r = add_worker(server);
    if (r < 0)
        return error_wrap(err, r, "listen on run/" LAUNCHER_SOCKET " in KILN_DIR");
    *ret = MOVE(server);
    return 0;
}

void launcher_server_free(struct launcher_server *server) {
    if (!server)
        return;
    pthread_mutex_lock(&server->mutex);
    server->stopping = true;
    pthread_mutex_unlock(&server->mutex);
    unlinkat(server->run_fd, LAUNCHER_SOCKET, 0);
    /* accept now gives what is queued, and then fails. */
    shutdown(server->listen_fd, SHUT_RDWR);
    for (unsigned i = 0; i < server->worker_count; i++)
        pthread_join(server->workers[i].thread, NULL);
    fd_cleanup(&server->listen_fd);
    free(server);
}

bool launcher_server_tick(struct launcher_server *server) {
    unlinkat(server->run_fd, STALLED_MARKER, 0);
    return atomic_exchange(&server->had_connection, false);
}

void launcher_server_settle(struct launcher_server *server) {
    wait_for_stores(server);
    int64_t deadline_ns = clock_monotonic_ns() + SETTLE_TIMEOUT_MS * NS_PER_MS;
    for (unsigned i = 0; i < server->worker_count; i++)
        wait_while_odd(&server->workers[i].hit_step, deadline_ns);
}
