/* Calls by which a step may reach the network or a local server. To make a socket is not yet that:
 * libcurl makes one to see whether the host has IPv6. */
#pragma once

#include "services/cache/observer/call.h"

struct expectation step_decode_socket(const struct syscall *call);
struct expectation step_decode_connect(const struct syscall *call);
/* sendto, sendmsg or sendmmsg. */
struct expectation step_decode_send(const struct syscall *call);
struct expectation step_decode_serve(const struct syscall *call);
