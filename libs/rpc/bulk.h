/* One large field of bytes in each message of a stream, left where the network put it. That spares
 * two copies, which cost more than hashing it. The message itself may then lack the field. */
#pragma once

#include "libs/rpc/message.h"

/* It lasts as long as its message. */
struct rpc_bulk {
    uint32_t field_number; /* 0 for none */
    size_t size;
    /* Where it lies: at the end of those, or else there. */
    struct grpc_byte_buffer *bytes;
    const void *data;
};

/* Passes it to `sink` in pieces, until that fails. */
int rpc_bulk_pour(const struct rpc_bulk *bulk, span_sink *sink, void *context);
