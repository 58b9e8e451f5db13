/* Protobuf messages to bytes and back. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "libs/base/buffer.h"
#include "libs/base/quota.h"

/* A message can take fifty times its size in memory, so all of that is added to `claim`, which may
 * be NULL. Returns -EINVAL if the bytes are no such message, or -ENOBUFS. */
int rpc_message_unpack(const ProtobufCMessageDescriptor *type, struct span bytes,
                       struct claim *claim, ProtobufCMessage **ret);
void rpc_message_pack(const ProtobufCMessage *message, struct buffer *out);

/* AUTO(rpc_message): a pointer to any type of message that was unpacked. */
static inline void rpc_message_cleanup(void *held) {
    protobuf_c_message_free_unpacked(*(ProtobufCMessage **)held, NULL);
}

static inline struct span span_of_field(ProtobufCBinaryData field) {
    struct span span = {field.data, field.len};
    return span;
}

static inline ProtobufCBinaryData field_of_span(struct span span) {
    ProtobufCBinaryData field = {span.size, (uint8_t *)span.data};
    return field;
}
