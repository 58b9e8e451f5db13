/* A client of the service's socket for descriptors. */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "libs/local/local.h"
#include "services/gpu/runtime/failure.h"
#include "services/gpu/runtime/wire.h"

enum {
    LOOK_INTERVAL_MS = 1000,
    DEFAULT_SILENCE_TIMEOUT_MS = 20000,
};

struct kiln_gpu_link {
    int fd;
    char dir[PATH_MAX];
};

int kiln_gpu_link_open(const char *dir, struct kiln_gpu_link **ret) {
    char found[PATH_MAX];
    int r = local_find_dir(dir, found, failure_of_thread());
    if (r < 0)
        return r;
    AUTO(fd) int fd = local_connect(found, "gpu" WIRE_SOCKET_SUFFIX);
    if (fd == -ENOENT || fd == -ECONNREFUSED)
        return fail(-EPIPE, "no kiln-gpu runs in %s: any `kiln gpu` command starts it", found);
    if (fd < 0)
        return fail(fd, "connect to kiln-gpu in %s: %s", found, strerror(-fd));
    fcntl(fd, F_SETFL, 0);
    struct kiln_gpu_link *link = malloc(sizeof(*link));
    if (!link)
        return fail_for_memory();
    link->fd = MOVE_FD(fd);
    memcpy(link->dir, found, sizeof(found));
    *ret = link;
    return 0;
}

void kiln_gpu_link_release(struct kiln_gpu_link *link) {
    if (link)
        close(link->fd);
    free(link);
}

/* A copy may take any time, so no deadline would do. But a service that is alive refuses a wrong
 * request on another connection at once. Looks are counted and not time, so a client that was
 * itself suspended blames nobody. */
static bool await_reply(const struct kiln_gpu_link *link) {
    long timeout_ms = strtol(getenv("KILN_SILENCE_TIMEOUT_MS") ?: "", NULL, 10);
    if (timeout_ms < 2L * LOOK_INTERVAL_MS)
        timeout_ms = DEFAULT_SILENCE_TIMEOUT_MS;
    AUTO(fd) int probe = -1;
    for (long silent_ms = 0; silent_ms < timeout_ms;) {
        struct pollfd fds[] = {{link->fd, .events = POLLIN}, {probe, .events = POLLIN}};
        int count = poll(fds, ARRAY_SIZE(fds), LOOK_INTERVAL_MS);
        if (fds[0].revents)
            return true;
        if (fds[1].revents) {
            fd_cleanup(&probe);
            silent_ms = 0;
        } else if (count == 0) {
            silent_ms += LOOK_INTERVAL_MS;
            if (probe < 0 && (probe = local_connect(link->dir, "gpu" WIRE_SOCKET_SUFFIX)) >= 0)
                send(probe, "?", 1, MSG_NOSIGNAL);
        }
    }
    return false;
}

/* The reply takes the place of the message. */
static int ask(struct kiln_gpu_link *link, struct wire_message *message, const char *owner, int fd,
               int *ret_fd) {
    snprintf(message->owner, sizeof(message->owner), "%s", owner ?: "");
    AUTO(fd) int received = -1;
    /* If this fails, the reply may tell why. */
    int r = wire_send(link->fd, message, fd);
    if (r == 0 && !await_reply(link)) {
        /* A late reply must not be taken for that of the next request. */
        shutdown(link->fd, SHUT_RDWR);
        return fail(-ETIMEDOUT, "kiln-gpu in %s: it does not answer", link->dir);
    }
    if (r == 0 || r == -EPIPE)
        r = wire_receive(link->fd, message, &received);
    if (r < 0)
        return fail(r, "ask kiln-gpu: %s", r == -EPIPE ? "it has gone" : strerror(-r));
    if (message->code < 0)
        return fail(message->code, "%s", message->text);
    if (ret_fd && received < 0 && message->handle.size)
        return fail(-EMFILE, "receive the descriptor: %s", strerror(EMFILE));
    if (ret_fd)
        *ret_fd = MOVE_FD(received);
    return 0;
}

int kiln_gpu_link_receive_blob(struct kiln_gpu_link *link, const char *digest,
                               enum kiln_gpu_sharing sharing, struct kiln_gpu_handle *ret,
                               int *ret_fd) {
    struct wire_message message = {.code = WIRE_RECEIVE_BLOB, .handle.sharing = sharing};
    snprintf(message.text, sizeof(message.text), "%s", digest);
    int r = ask(link, &message, getenv(RESERVATION_VARIABLE), -1, ret_fd);
    if (r == 0)
        *ret = message.handle;
    return r;
}

int kiln_gpu_link_receive_buffer(struct kiln_gpu_link *link, const char *session,
                                 uint64_t buffer_id, struct kiln_gpu_handle *ret, int *ret_fd) {
    struct wire_message message = {.code = WIRE_RECEIVE_BUFFER, .buffer_id = buffer_id};
    int r = ask(link, &message, session, -1, ret_fd);
    if (r == 0)
        *ret = message.handle;
    return r;
}

int kiln_gpu_link_send_buffer(struct kiln_gpu_link *link, const char *session,
                              const struct kiln_gpu_handle *handle, int fd,
                              uint64_t *ret_buffer_id) {
    struct wire_message message = {.code = WIRE_SEND_BUFFER, .handle = *handle};
    int r = ask(link, &message, session, fd, NULL);
    if (r == 0)
        *ret_buffer_id = message.buffer_id;
    return r;
}
