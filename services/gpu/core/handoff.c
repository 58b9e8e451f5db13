#include "services/gpu/core/handoff.h"

#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <utlist.h>

#include "libs/base/lock.h"
#include "libs/local/local.h"
#include "services/gpu/core/link_requests.h"

enum {
    MAX_LINKS = 256,
    SWEEP_INTERVAL_MS = 250,
};

struct connection {
    struct connection *prev, *next;
    struct handoff *handoff;
    int fd;
};

struct handoff {
    struct arbiter *arbiter;
    struct sockaddr_un address;
    int listen_fd;
    pthread_t acceptor;
    pthread_mutex_t lock;
    pthread_cond_t ended;
    struct connection *connections;
    uint32_t count;
    bool was_busy;
};

static int reply(int socket_fd, struct wire_message *message, int fd, int result,
                 const struct error *err) {
    if (result < 0) {
        *message = (struct wire_message){.code = result};
        snprintf(message->text, sizeof(message->text), "%.350s", error_text(err, result));
    }
    return wire_send(socket_fd, message, result < 0 ? -1 : fd);
}

static int serve_request(struct link *link, int socket_fd) {
    struct wire_message request, response = {0};
    struct error err = {0};
    AUTO(fd) int received = -1;
    AUTO(fd) int sent = -1;
    while (poll(&(struct pollfd){socket_fd, .events = POLLIN}, 1, SWEEP_INTERVAL_MS) == 0)
        link_sweep(link);
    int r = wire_receive(socket_fd, &request, &received);
    if (r == -EPROTO)
        reply(socket_fd, &response, -1, error_set(&err, r, "a request starts with " WIRE_MAGIC),
              &err);
    if (r < 0)
        return r;
    r = link_answer(link, &request, received, &response, &sent, &err);
    return reply(socket_fd, &response, sent, r, &err);
}

static void *serve(void *context) {
    struct connection *connection = context;
    struct handoff *handoff = connection->handoff;
    struct link link = {.arbiter = handoff->arbiter};
    while (serve_request(&link, connection->fd) == 0)
        continue;
    link_cleanup(&link);
    HOLD(&handoff->lock);
    DL_DELETE(handoff->connections, connection);
    handoff->count--;
    close(connection->fd);
    free(connection);
    pthread_cond_signal(&handoff->ended);
    return NULL;
}

/* Takes the descriptor on success. */
static int admit(struct handoff *handoff, int fd, struct error *err) {
    if (local_peer(fd) < 0)
        return error_set(err, -EPERM, "this kiln-gpu belongs to another user");
    HOLD(&handoff->lock);
    handoff->was_busy = true;
    if (handoff->count == MAX_LINKS)
        return error_set(err, -ENOBUFS, "%d links are open, which is the limit", MAX_LINKS);
    struct connection *connection = malloc(sizeof(*connection));
    if (!connection)
        return -ENOMEM;
    *connection = (struct connection){.handoff = handoff, .fd = fd};
    pthread_t thread;
    if (pthread_create(&thread, NULL, serve, connection) != 0) {
        free(connection);
        return -ENOMEM;
    }
    pthread_detach(thread);
    DL_APPEND(handoff->connections, connection);
    handoff->count++;
    return 0;
}

static void *accept_links(void *context) {
    struct handoff *handoff = context;
    for (;;) {
        int fd = accept4(handoff->listen_fd, NULL, NULL, SOCK_CLOEXEC);
        if (fd < 0 && errno == EINVAL)
            return NULL; /* it was shut down */
        struct error err = {0};
        int r = fd < 0 ? 0 : admit(handoff, fd, &err);
        if (fd < 0)
            clock_sleep_ns(10 * NS_PER_MS); /* until there are descriptors again */
        if (r < 0) {
            reply(fd, &(struct wire_message){0}, -1, r, &err);
            close(fd);
        }
    }
}

int handoff_new(struct arbiter *arbiter, int run_fd, struct handoff **ret, struct error *err) {
    AUTO(memory) struct handoff *handoff = malloc(sizeof(*handoff));
    if (!handoff)
        return -ENOMEM;
    AUTO(fd) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    *handoff = (struct handoff){arbiter,
                                {.sun_family = AF_UNIX},
                                fd,
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .ended = PTHREAD_COND_INITIALIZER};
    struct sockaddr_un *address = &handoff->address;
    snprintf(address->sun_path, sizeof(address->sun_path), "%s",
             local_path_of(run_fd, "gpu", WIRE_SOCKET_SUFFIX).text);
    unlink(address->sun_path);
    if (fd < 0 || bind(fd, (struct sockaddr *)address, sizeof(*address)) < 0 ||
        listen(fd, SOMAXCONN) < 0 ||
        (errno = pthread_create(&handoff->acceptor, NULL, accept_links, handoff)) != 0)
        return error_wrap(err, negative_errno(), "listen on gpu" WIRE_SOCKET_SUFFIX);
    fd = -1;
    *ret = MOVE(handoff);
    return 0;
}

void handoff_free(struct handoff *handoff) {
    if (!handoff)
        return;
    unlink(handoff->address.sun_path);
    shutdown(handoff->listen_fd, SHUT_RDWR);
    pthread_join(handoff->acceptor, NULL);
    close(handoff->listen_fd);
    {
        HOLD(&handoff->lock);
        for (struct connection *open = handoff->connections; open; open = open->next)
            shutdown(open->fd, SHUT_RDWR);
        while (handoff->count)
            pthread_cond_wait(&handoff->ended, &handoff->lock);
    }
    free(handoff);
}

bool handoff_was_busy(struct handoff *handoff) {
    HOLD(&handoff->lock);
    return MOVE_LEAVING(handoff->was_busy, false) || handoff->count > 0;
}
