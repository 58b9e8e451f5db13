/* The protocol of KILN_DIR/run/gpu.fd.sock, a unix stream socket: a request, then its reply, and so
 * on. A descriptor rides on the first byte of its message. docs/gpu.md has the layout. */
#pragma once

#include "services/gpu/runtime/api.h"

#define WIRE_SOCKET_SUFFIX ".fd.sock"
#define WIRE_MAGIC "KGF1"
#define RESERVATION_VARIABLE "KILN_GPU_RESERVATION"

enum wire_verb {
    WIRE_RECEIVE_BLOB = 1,
    WIRE_RECEIVE_BUFFER,
    WIRE_SEND_BUFFER,
};

/* For both directions. Texts end in NUL. */
struct wire_message {
    char magic[4];
    int32_t code; /* a verb; in a reply, 0 or a negative errno */
    uint64_t buffer_id;
    struct kiln_gpu_handle handle;
    char owner[40]; /* a session; for a blob, a reservation or nothing */
    char text[352]; /* a blob's digest; in a reply, the error */
};

/* These return a negative errno, which is -EPIPE if the other end has gone. `fd` is -1 for none. */
int wire_send(int socket_fd, struct wire_message *message, int fd);
/* -EPROTO if it is no message of this version. */
int wire_receive(int socket_fd, struct wire_message *ret, int *ret_fd);
