#include "services/cache/launcher/daemon.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "libs/base/text.h"
#include "libs/local/local.h"
#include "services/cache/action/layout.h"
#include "services/cache/launcher/nesting.h"

enum {
    /* After this much silence, find out whether the daemon is busy or hung. */
    PING_AFTER_MS = 100,
    PING_TIMEOUT_MS = 3000,
    /* Even a daemon that answers pings may be stuck on this request's files. */
    GIVE_UP_SECONDS = 30,
    ATTEMPTS = 4,
    RETRY_PAUSE_MS = 10,
};

static int poll_for(int fd, short events, int timeout_ms) {
    int ready = poll(&(struct pollfd){.fd = fd, .events = events}, 1, timeout_ms);
    if (ready == 0)
        return -ETIMEDOUT;
    return ready > 0 || errno == EINTR ? 0 : negative_errno();
}

static int wait_for_ping(struct channel *channel, short events) {
    return poll_for(channel->fd, events, PING_TIMEOUT_MS);
}

/* One launcher pays for finding the daemon hung, and leaves a marker for the others. */
static bool is_stalled(const struct daemon *daemon) {
    char marker[PATH_MAX];
    if (path_format(marker, "%s/run/" STALLED_MARKER, daemon->dir) < 0 || access(marker, F_OK) == 0)
        return true;
    AUTO(fd) int fd = local_connect(daemon->dir, LAUNCHER_SOCKET);
    struct channel channel = {fd, wait_for_ping};
    AUTO(buffer) struct buffer answer = {0};
    int r = fd < 0 ? fd : channel_send(&channel, FRAME_PING, (struct span){0});
    if (r >= 0)
        r = channel_receive(&channel, &answer);
    if (r != -ETIMEDOUT && r != -EAGAIN)
        return false;
    mknod(marker, S_IFREG | 0600, 0);
    return true;
}

static int wait_for_daemon(struct channel *channel, short events) {
    struct daemon *daemon = (struct daemon *)channel;
    for (;;) {
        int r = poll_for(channel->fd, events, PING_AFTER_MS);
        if (r != -ETIMEDOUT || clock_monotonic_ns() > daemon->give_up_ns || is_stalled(daemon))
            return r;
    }
}

int daemon_init(struct daemon *daemon, const char *build_directory, struct error *err) {
    daemon->channel = (struct channel){-1, wait_for_daemon};
    daemon->dir[0] = '\0';
    if (nesting_get())
        return path_format(daemon->dir, "%s", nesting_get()->kiln_dir);
    if (build_directory && !getenv("KILN_DIR") &&
        path_format(daemon->dir, "%s", build_directory) == 0 && path_go_up(daemon->dir) &&
        path_go_up(daemon->dir))
        return 0;
    return local_find_dir(NULL, daemon->dir, err);
}

static int connect_or_start(const struct daemon *daemon, struct error *err) {
    int r = local_connect(daemon->dir, LAUNCHER_SOCKET);
    /* A daemon that was started inside a step would stay under that one's observer. */
    if (r >= 0 || r == -EAGAIN || r == -EPERM || nesting_get())
        return r;
    /* A daemon that stops removes its socket. */
    bool had_died = r == -ECONNREFUSED;
    r = local_start(daemon->dir, CACHE_SERVICE_NAME, err);
    if (r < 0)
        return r;
    if (r > 0 && had_died)
        dprintf(STDERR_FILENO, "kiln: kiln-cache had died and was started again, which slows this "
                               "build a little; its entries are kept\n");
    return local_connect(daemon->dir, LAUNCHER_SOCKET);
}

/* Takes `fd`, which may be the error of a failed connect. */
static int exchange(struct daemon *daemon, int fd, enum frame_type type, struct span body,
                    struct buffer *answer) {
    if (fd < 0)
        return fd;
    daemon->channel.fd = fd;
    daemon->give_up_ns = clock_monotonic_ns() + GIVE_UP_SECONDS * NS_PER_SECOND;
    int r = channel_send(&daemon->channel, type, body);
    /* A daemon that refuses a request may hang up before it has read all of it. */
    if (r >= 0 || r == -EPIPE)
        r = channel_receive(&daemon->channel, answer);
    if (r == -ETIMEDOUT)
        daemon->pid = local_peer(daemon->channel.fd);
    if (r != FRAME_HIT && r != FRAME_EXPAND)
        fd_cleanup(&daemon->channel.fd);
    return r;
}

static bool is_hang_up(int r) {
    return r == -EPIPE || r == -ECONNRESET || r == -ECONNREFUSED || r == -ENOENT;
}

int daemon_ask(struct daemon *daemon, enum frame_type type, struct span body, struct buffer *answer,
               struct error *err) {
    struct error cause = {0};
    int r = exchange(daemon, connect_or_start(daemon, &cause), type, body, answer);
    for (int attempt = 1; attempt < ATTEMPTS && is_hang_up(r) && !cause.message[0]; attempt++) {
        clock_sleep_ns(RETRY_PAUSE_MS * NS_PER_MS);
        r = exchange(daemon, connect_or_start(daemon, &cause), type, body, answer);
    }
    if (r == FRAME_REFUSED)
        return error_set(err, -EIO, "%.*s", (int)answer->size, (const char *)answer->data);
    if (r >= 0)
        return r;
    if (cause.message[0])
        return error_set(err, r, "%s", cause.message);
    if (r == -ETIMEDOUT)
        return error_set(err, r, "kiln-cache (process %d) does not answer; `kiln down` ends it",
                         daemon->pid);
    if (r == -EPROTO)
        return error_set(err, r, "kiln-cache is of another version; `kiln down` ends it");
    if (r == -EPERM)
        return error_set(err, r, "KILN_DIR (%s) belongs to another user", daemon->dir);
    return error_wrap(err, r, "cannot talk to kiln-cache");
}

int daemon_tell(struct daemon *daemon, enum frame_type type, const struct buffer *body,
                struct error *err) {
    AUTO(buffer) struct buffer answer = {0};
    return body->failed ? -ENOMEM : daemon_ask(daemon, type, buffer_span(body), &answer, err);
}

int daemon_ask_if_running(struct daemon *daemon, enum frame_type type, struct span body,
                          struct buffer *answer) {
    return exchange(daemon, local_connect(daemon->dir, LAUNCHER_SOCKET), type, body, answer);
}

int daemon_give_expansion(struct daemon *daemon, struct span expansion, struct buffer *answer) {
    return exchange(daemon, daemon->channel.fd, FRAME_EXPANDED, expansion, answer);
}

void daemon_report_delivery(struct daemon *daemon, const struct delivery *delivery) {
    channel_send(&daemon->channel, FRAME_DELIVERED, (struct span){delivery, sizeof(*delivery)});
    fd_cleanup(&daemon->channel.fd);
}
