#include "libs/rpc/endpoint.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libs/base/text.h"

static struct in6_addr map_ipv4(struct in_addr address) {
    return (struct in6_addr){.s6_addr32 = {0, 0, htonl(0xffff), address.s_addr}};
}

bool endpoint_of_address(const struct sockaddr *address, struct endpoint *ret) {
    if (address->sa_family == AF_INET) {
        const struct sockaddr_in *ipv4 = (const void *)address;
        *ret = (struct endpoint){map_ipv4(ipv4->sin_addr), ntohs(ipv4->sin_port)};
        return true;
    }
    if (address->sa_family != AF_INET6)
        return false;
    const struct sockaddr_in6 *ipv6 = (const void *)address;
    *ret = (struct endpoint){ipv6->sin6_addr, ntohs(ipv6->sin6_port)};
    return true;
}

bool endpoint_of_socket(int fd, struct endpoint *ret) {
    struct sockaddr_storage address = {0};
    return getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}) == 0 &&
           endpoint_of_address((struct sockaddr *)&address, ret);
}

bool endpoint_of_socket_peer(int fd, struct endpoint *ret) {
    struct sockaddr_storage address = {0};
    return getpeername(fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}) == 0 &&
           endpoint_of_address((struct sockaddr *)&address, ret);
}

bool endpoint_of_uri(const char *uri, struct endpoint *ret) {
    const char *ipv4 = text_after(uri, "ipv4:");
    /* Whether the brackets are escaped depends on gRPC's version. */
    const char *ipv6 = text_after(uri, "ipv6:%5B") ?: text_after(uri, "ipv6:[");
    const char *start = ipv4 ?: ipv6;
    if (!start)
        return false;
    char host[INET6_ADDRSTRLEN];
    snprintf(host, sizeof(host), "%.*s", (int)strcspn(start, ipv4 ? ":" : "%]"), start);
    ret->port = (uint16_t)strtoul(strrchr(uri, ':') + 1, NULL, 10);
    if (ipv6)
        return inet_pton(AF_INET6, host, &ret->address) == 1;
    struct in_addr address;
    if (inet_pton(AF_INET, host, &address) != 1)
        return false;
    ret->address = map_ipv4(address);
    return true;
}

bool endpoint_equal(const struct endpoint *a, const struct endpoint *b) {
    return a->port == b->port && IN6_ARE_ADDR_EQUAL(&a->address, &b->address);
}

bool endpoint_is_ipv4(const struct endpoint *endpoint) {
    return IN6_IS_ADDR_V4MAPPED(&endpoint->address);
}

bool endpoint_is_loopback(const struct endpoint *endpoint) {
    if (endpoint_is_ipv4(endpoint))
        return endpoint->address.s6_addr[12] == IN_LOOPBACKNET;
    return IN6_IS_ADDR_LOOPBACK(&endpoint->address);
}

int addresses_resolve(const char *address, struct addrinfo **ret, struct error *err) {
    const char *colon = strrchr(address, ':');
    char *end = NULL;
    if (!colon || colon == address || !isdigit((unsigned char)colon[1]) ||
        strtoul(colon + 1, &end, 10) > UINT16_MAX || *end)
        return error_set(err, -EINVAL, "%s is not HOST:PORT", address);
    int brackets = address[0] == '[' && colon[-1] == ']';
    char name[NI_MAXHOST];
    snprintf(name, sizeof(name), "%.*s", (int)(colon - address) - 2 * brackets, address + brackets);
    int status = getaddrinfo(name, colon + 1, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, ret);
    return status == 0 ? 0 : error_set(err, -EINVAL, "%s: %s", address, gai_strerror(status));
}

void addresses_cleanup(struct addrinfo **addresses) {
    if (*addresses)
        freeaddrinfo(*addresses);
}

bool addresses_are_loopback(const struct addrinfo *addresses) {
    for (const struct addrinfo *entry = addresses; entry; entry = entry->ai_next) {
        struct endpoint endpoint;
        if (!endpoint_of_address(entry->ai_addr, &endpoint) || !endpoint_is_loopback(&endpoint))
            return false;
    }
    return true;
}
