#include "services/gpu/runtime/wire.h"

#include <string.h>
#include <sys/socket.h>

#include "libs/base/file.h"

_Static_assert(sizeof(struct wire_message) == 512, "the layout is released");

union rights {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

static int socket_error(void) {
    return errno == ECONNRESET ? -EPIPE : negative_errno();
}

int wire_send(int socket_fd, struct wire_message *message, int fd) {
    memcpy(message->magic, WIRE_MAGIC, sizeof(message->magic));
    union rights rights = {0};
    rights.header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof(fd)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(&rights.header), &fd, sizeof(fd));
    struct msghdr header = {.msg_iov = &(struct iovec){message, sizeof(*message)},
                            .msg_iovlen = 1,
                            .msg_control = fd < 0 ? NULL : &rights,
                            .msg_controllen = fd < 0 ? 0 : sizeof(rights)};
    /* A message this small is never sent in part. */
    return TEMP_FAILURE_RETRY(sendmsg(socket_fd, &header, MSG_NOSIGNAL)) < 0 ? socket_error() : 0;
}

/* Padding leaves room for more than one. */
static int keep_first(const struct cmsghdr *rights) {
    int first = -1;
    for (size_t at = 0;
         rights && rights->cmsg_type == SCM_RIGHTS && CMSG_LEN(at) < rights->cmsg_len;
         at += sizeof(int)) {
        int fd;
        memcpy(&fd, CMSG_DATA(rights) + at, sizeof(fd));
        if (first < 0)
            first = fd;
        else
            close(fd);
    }
    return first;
}

int wire_receive(int socket_fd, struct wire_message *ret, int *ret_fd) {
    struct wire_message message = {0};
    union rights rights;
    struct msghdr header = {.msg_iov = &(struct iovec){&message, sizeof(message)},
                            .msg_iovlen = 1,
                            .msg_control = &rights,
                            .msg_controllen = sizeof(rights)};
    ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket_fd, &header, MSG_CMSG_CLOEXEC));
    if (size <= 0)
        return size == 0 ? -EPIPE : socket_error();
    AUTO(fd) int fd = keep_first(CMSG_FIRSTHDR(&header));
    size_t magic_size = sizeof(message.magic);
    if (memcmp(message.magic, WIRE_MAGIC, (size_t)size < magic_size ? (size_t)size : magic_size) !=
        0)
        return -EPROTO;
    size_t rest = sizeof(message) - (size_t)size;
    if (fd_read_full(socket_fd, (char *)&message + size, rest) != (ssize_t)rest)
        return -EPIPE;
    message.owner[sizeof(message.owner) - 1] = message.text[sizeof(message.text) - 1] = '\0';
    *ret = message;
    *ret_fd = MOVE_FD(fd);
    return 0;
}
