#include "libs/rpc/silence.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "libs/rpc/endpoint.h"

enum {
    /* More than pings and heartbeats ever have in flight. */
    MIN_BACKLOG_BYTES = 1024,
    /* Most waits end before this share of the patience, and are spared the search. */
    UNWATCHED_SHARE = 4,
};

void silence_watch_cleanup(struct silence_watch *watch) {
    vector_cleanup(&watch->sockets);
}

static bool leads_to(int fd, const char *peer) {
    struct endpoint wanted, found;
    if (endpoint_of_uri(peer, &wanted))
        return endpoint_of_socket_peer(fd, &found) && endpoint_equal(&wanted, &found);
    /* Each side names the run directory by a descriptor of its own, so only the file is alike. */
    struct sockaddr_un address = {0};
    return text_after(peer, "unix:") &&
           getpeername(fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address) - 1}) == 0 &&
           address.sun_family == AF_UNIX &&
           strcmp(path_basename(address.sun_path), path_basename(peer)) == 0;
}

static bool has_inode(int fd, ino_t inode) {
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode) && status.st_ino == inode;
}

/* Takes a new sample, and compares it with the last. */
static bool shows_life(struct watched_socket *socket, bool is_pinged) {
    struct watched_socket last = *socket;
    if (!has_inode(socket->fd, socket->inode) ||
        ioctl(socket->fd, SIOCOUTQ, &socket->queued_bytes) < 0)
        return true;
    if (!socket->is_tcp)
        return socket->queued_bytes == 0 || socket->queued_bytes < last.queued_bytes;

    /* A kernel that keeps no such counts gives no verdict. */
    struct tcp_info info = {0};
    if (getsockopt(socket->fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)}) < 0 ||
        info.tcpi_bytes_received == 0)
        return true;
    socket->received_bytes = info.tcpi_bytes_received;
    socket->acknowledged_bytes = info.tcpi_bytes_acked;
    if (socket->received_bytes != last.received_bytes || (!is_pinged && socket->queued_bytes == 0))
        return true;
    return last.queued_bytes >= MIN_BACKLOG_BYTES &&
           socket->acknowledged_bytes != last.acknowledged_bytes;
}

struct search {
    struct silence_watch *watch;
    const char *peer;
};

static int add_if_to_peer(void *context, int dir_fd, const char *name, int type) {
    const struct search *search = context;
    struct silence_watch *watch = search->watch;
    int fd = (int)strtol(name, NULL, 10);
    struct stat status;
    if (fstat(fd, &status) < 0 || !S_ISSOCK(status.st_mode) || !leads_to(fd, search->peer))
        return 0;
    struct watched_socket socket = {fd, status.st_ino, .is_tcp = !text_after(search->peer, "unix:"),
                                    .quiet_count = watch->look_count};
    shows_life(&socket, watch->is_pinged);
    return vector_push(&watch->sockets, socket);
}

bool silence_watch_look(struct silence_watch *watch, const char *peer) {
    if (++watch->look_count < watch->patience / UNWATCHED_SHARE)
        return false;
    /* While a call waits for its connection there is none, and gRPC has a timeout of its own. */
    if (watch->sockets.count == 0) {
        directory_visit(AT_FDCWD, "/proc/self/fd", add_if_to_peer, &(struct search){watch, peer});
        if (watch->sockets.count == 0)
            watch->look_count = 0;
        return false;
    }
    bool is_silent = false;
    VECTOR_EACH (socket, &watch->sockets) {
        socket->quiet_count = shows_life(socket, watch->is_pinged) ? 0 : socket->quiet_count + 1;
        is_silent |= socket->quiet_count >= watch->patience;
    }
    return is_silent;
}

void silence_watch_disconnect(struct silence_watch *watch) {
    VECTOR_EACH (socket, &watch->sockets) {
        if (socket->quiet_count < watch->patience)
            continue;
        socket->quiet_count = 0;
        /* A copy cannot become another file between the check and the shutdown. */
        AUTO(fd) int copy = fcntl(socket->fd, F_DUPFD_CLOEXEC, 0);
        if (has_inode(copy, socket->inode))
            shutdown(copy, SHUT_RDWR);
    }
}
