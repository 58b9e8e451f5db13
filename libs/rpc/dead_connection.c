#include "libs/rpc/dead_connection.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"

#define TABLE_SIZE_FIELD "\nFDSize:"

enum {
    /* poll takes no more than the limit on open files. */
    POLLED_AT_ONCE = 32,
    STATUS_BYTES = 1024,
};

/* To poll the whole table costs much less than to list /proc/self/fd. */
static int descriptor_table_size(void) {
    char status[STATUS_BYTES] = "";
    AUTO(fd) int fd = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return negative_errno();
    fd_read_full(fd, status, sizeof(status) - 1);
    const char *field = strstr(status, TABLE_SIZE_FIELD);
    return field ? (int)strtol(field + strlen(TABLE_SIZE_FIELD), NULL, 10) : -EPROTO;
}

/* getpeername refuses a socket that was reset. SO_PEERNAME does not, but wants the exact size. */
static bool joins(int fd, const struct endpoint *client, const struct endpoint *server) {
    struct sockaddr_storage address = {0};
    struct sockaddr *generic = (struct sockaddr *)&address;
    socklen_t size = sizeof(address);
    struct endpoint own, peer;
    return getsockname(fd, generic, &size) == 0 && endpoint_of_address(generic, &own) &&
           own.port == server->port &&
           getsockopt(fd, SOL_SOCKET, SO_PEERNAME, generic, &size) == 0 &&
           endpoint_of_address(generic, &peer) && endpoint_equal(&peer, client);
}

int dead_connection_exists(const struct endpoint *client, const struct endpoint *server) {
    int count = descriptor_table_size();
    if (count < 0)
        return count;
    for (int first = 0; first < count; first += POLLED_AT_ONCE) {
        struct pollfd batch[POLLED_AT_ONCE];
        for (int i = 0; i < POLLED_AT_ONCE; i++)
            batch[i] = (struct pollfd){.fd = first + i};
        if (TEMP_FAILURE_RETRY(poll(batch, POLLED_AT_ONCE, 0)) < 0)
            return negative_errno();
        for (int i = 0; i < POLLED_AT_ONCE; i++)
            if ((batch[i].revents & POLLHUP) && joins(batch[i].fd, client, server))
                return 1;
    }
    return 0;
}
