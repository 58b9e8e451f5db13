#include "libs/rpc/bulk.h"

#include "libs/rpc/transport.h"

enum {
    /* The other fields must lie within this, before the bulk. */
    HEAD_BYTES = 1024,
    WIRE_TYPE_BITS = 3,
    WIRE_TYPE_NUMBER = 0,
    WIRE_TYPE_SIZED = 2,
};

static int pour_range(const grpc_byte_buffer *bytes, size_t offset, size_t size, span_sink *sink,
                      void *context) {
    const grpc_slice_buffer *slices = &bytes->data.raw.slice_buffer;
    int r = 0;
    for (size_t i = 0; i < slices->count && size > 0 && r >= 0; i++) {
        size_t length = GRPC_SLICE_LENGTH(slices->slices[i]);
        size_t skipped = offset < length ? offset : length;
        struct span piece = {GRPC_SLICE_START_PTR(slices->slices[i]) + skipped,
                             length - skipped < size ? length - skipped : size};
        offset -= skipped;
        size -= piece.size;
        r = piece.size > 0 ? sink(context, piece) : 0;
    }
    return r;
}

int rpc_bulk_pour(const struct rpc_bulk *bulk, span_sink *sink, void *context) {
    if (!bulk->bytes)
        return sink(context, (struct span){bulk->data, bulk->size});
    return pour_range(bulk->bytes, grpc_byte_buffer_length(bulk->bytes) - bulk->size, bulk->size,
                      sink, context);
}

/* If the bulk is the message's last field: cuts `head` down to the others, and returns its size. */
static size_t split(struct buffer *head, size_t total, uint32_t field_number) {
    struct cursor in = cursor_over(buffer_span(head));
    while (!in.failed && !cursor_is_done(&in)) {
        size_t start = head->size - in.rest.size;
        uint64_t tag = cursor_number(&in);
        if (tag == ((uint64_t)field_number << WIRE_TYPE_BITS | WIRE_TYPE_SIZED)) {
            uint64_t size = cursor_number(&in);
            bool is_last = !in.failed && size == total - (head->size - in.rest.size);
            head->size = start;
            return is_last ? size : 0;
        }
        if (tag % (1 << WIRE_TYPE_BITS) == WIRE_TYPE_SIZED)
            cursor_sized(&in);
        else if (tag % (1 << WIRE_TYPE_BITS) == WIRE_TYPE_NUMBER)
            cursor_number(&in);
        else
            break;
    }
    return 0;
}

void bulk_cleanup(struct rpc_bulk *bulk) {
    grpc_byte_buffer_destroy(bulk->bytes);
    *bulk = (struct rpc_bulk){.field_number = bulk->field_number};
}

int bulk_unpack(struct rpc_bulk *bulk, const ProtobufCMessageDescriptor *type,
                grpc_byte_buffer *bytes, struct claim *claim, ProtobufCMessage **ret) {
    if (!bulk->field_number)
        return transport_unpack(type, bytes, claim, ret);
    uint8_t storage[HEAD_BYTES];
    struct buffer head = BUFFER_ON(storage);
    if (bytes->data.raw.compression == GRPC_COMPRESS_NONE)
        pour_range(bytes, 0, sizeof(storage), buffer_sink, &head);
    if ((bulk->size = split(&head, grpc_byte_buffer_length(bytes), bulk->field_number)) > 0) {
        bulk->bytes = bytes;
        return rpc_message_unpack(type, buffer_span(&head), claim, ret);
    }
    int r = transport_unpack(type, bytes, claim, ret);
    if (r == 0) {
        unsigned offset = protobuf_c_message_descriptor_get_field(type, bulk->field_number)->offset;
        const ProtobufCBinaryData *field = (const void *)((const char *)*ret + offset);
        bulk->data = field->data;
        bulk->size = field->len;
    }
    return r;
}
