#include "libs/rpc/message.h"

#include <stdlib.h>

enum {
    MALLOC_OVERHEAD_BYTES = 16,
};

struct unpacking {
    struct claim *claim;
    bool lacks_memory;
};

static void *allocate(void *context, size_t size) {
    struct unpacking *unpacking = context;
    bool has_room =
        !unpacking->claim || claim_add(unpacking->claim, size + MALLOC_OVERHEAD_BYTES) == 0;
    void *memory = has_room ? malloc(size) : NULL;
    unpacking->lacks_memory |= !memory;
    return memory;
}

static void release(void *context, void *memory) {
    free(memory);
}

int rpc_message_unpack(const ProtobufCMessageDescriptor *type, struct span bytes,
                       struct claim *claim, ProtobufCMessage **ret) {
    struct unpacking unpacking = {.claim = claim};
    ProtobufCAllocator allocator = {allocate, release, &unpacking};
    ProtobufCMessage *message = protobuf_c_message_unpack(type, &allocator, bytes.size, bytes.data);
    if (!message)
        return unpacking.lacks_memory ? -ENOBUFS : -EINVAL;
    *ret = message;
    return 0;
}

void rpc_message_pack(const ProtobufCMessage *message, struct buffer *out) {
    uint8_t *room = buffer_reserve(out, protobuf_c_message_get_packed_size(message) + 1);
    if (room)
        out->size += protobuf_c_message_pack(message, room);
}
