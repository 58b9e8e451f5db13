#include "libs/rpc/socket_owner.h"

#include <fcntl.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <string.h>

#include "libs/base/cleanup.h"
#include "libs/base/text_file.h"

enum {
    LOOPBACK_INTERFACE = 1,
    DEFAULT_OVERFLOW_UID = 65534,
};

/* The id under which users outside this namespace appear; -1 if there are none. */
static uid_t unmapped_user = (uid_t)-1;

static void find_unmapped_user(void) {
    AUTO(memory) char *map = NULL;
    int r = text_file_read("/proc/self/uid_map", &map, NULL);
    if (r == -ENOENT || (r == 0 && strstr(map, " 4294967295\n")))
        return;
    AUTO(memory) char *overflow = NULL;
    text_file_read("/proc/sys/kernel/overflowuid", &overflow, NULL);
    unmapped_user = overflow ? (uid_t)strtoul(overflow, NULL, 10) : DEFAULT_OVERFLOW_UID;
}

static struct inet_diag_req_v2 query_for(const struct endpoint *client,
                                         const struct endpoint *server) {
    bool is_ipv4 = endpoint_is_ipv4(client);
    struct inet_diag_req_v2 query = {
        .sdiag_family = is_ipv4 ? AF_INET : AF_INET6,
        .sdiag_protocol = IPPROTO_TCP,
        .idiag_states = UINT32_MAX,
        .id = {.idiag_sport = htons(client->port),
               .idiag_dport = htons(server->port),
               .idiag_if = LOOPBACK_INTERFACE,
               .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}},
    };
    size_t size = is_ipv4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);
    size_t start = sizeof(struct in6_addr) - size;
    memcpy(query.id.idiag_src, client->address.s6_addr + start, size);
    memcpy(query.id.idiag_dst, server->address.s6_addr + start, size);
    return query;
}

static int ask_kernel(struct inet_diag_req_v2 query, struct inet_diag_msg *ret) {
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 query;
    } request = {{sizeof(request), SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST}, query};
    AUTO(fd) int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (fd < 0 || send(fd, &request, sizeof(request), 0) < 0)
        return negative_errno();

    /* The kernel has answered before send returns. The attributes that follow are cut off. */
    struct {
        struct nlmsghdr header;
        union {
            struct nlmsgerr failure;
            struct inet_diag_msg found;
        };
    } reply = {0};
    struct sockaddr_nl sender = {0};
    ssize_t size = recvfrom(fd, &reply, sizeof(reply), MSG_DONTWAIT, (struct sockaddr *)&sender,
                            &(socklen_t){sizeof(sender)});
    if (size < 0)
        return negative_errno();
    if (reply.header.nlmsg_type == NLMSG_ERROR && reply.failure.error < 0)
        return reply.failure.error;
    if (sender.nl_pid != 0 || reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY ||
        size != sizeof(reply))
        return -EPROTO;
    *ret = reply.found;
    return 0;
}

static bool is_connected(unsigned state) {
    /* A client may shut down its own direction, and still wait for the answer. */
    return state == TCP_ESTABLISHED || state == TCP_FIN_WAIT1 || state == TCP_FIN_WAIT2;
}

int socket_owner_find(const struct endpoint *client, const struct endpoint *server, uid_t *ret) {
    if (endpoint_is_ipv4(client) != endpoint_is_ipv4(server))
        return -ENOENT;
    struct inet_diag_msg found = {0};
    int r = ask_kernel(query_for(client, server), &found);
    if (r < 0)
        return r;
    if (!is_connected(found.idiag_state) || found.idiag_inode == 0)
        return -ENOENT;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_unmapped_user);
    if (found.idiag_uid == unmapped_user)
        return -EOVERFLOW;
    *ret = found.idiag_uid;
    return 0;
}
