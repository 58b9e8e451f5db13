/* One end of a TCP connection. An IPv4 address is always held in its mapped form, so that the two
 * spellings of one address compare equal. */
#pragma once

#include <netdb.h>
#include <stdbool.h>

#include "libs/base/error.h"

struct endpoint {
    struct in6_addr address;
    uint16_t port;
};

/* These return false for anything but IPv4 and IPv6. */
bool endpoint_of_address(const struct sockaddr *address, struct endpoint *ret);
bool endpoint_of_socket(int fd, struct endpoint *ret);
bool endpoint_of_socket_peer(int fd, struct endpoint *ret);
/* From gRPC's name for a peer, such as ipv4:127.0.0.1:80. */
bool endpoint_of_uri(const char *uri, struct endpoint *ret);

bool endpoint_equal(const struct endpoint *a, const struct endpoint *b);
bool endpoint_is_ipv4(const struct endpoint *endpoint);
bool endpoint_is_loopback(const struct endpoint *endpoint);

/* Looks up HOST:PORT. The message of an error begins with `address`. */
int addresses_resolve(const char *address, struct addrinfo **ret, struct error *err);
void addresses_cleanup(struct addrinfo **addresses);
bool addresses_are_loopback(const struct addrinfo *addresses);
