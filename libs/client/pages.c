#include "libs/client/pages.h"

int read_pages(struct rpc_client *client, stream_starter *start, const ProtobufCMessage *request,
               page_reader *read, void *context, struct error *err) {
    AUTO(rpc_stream) struct rpc_stream *stream = NULL;
    int r = start(client, &stream, err);
    if (r < 0)
        return r;
    /* If this fails, the read tells why. */
    rpc_stream_write(stream, request, NULL);
    for (;;) {
        const ProtobufCMessage *page;
        r = rpc_stream_read(stream, &page, err);
        if (r <= 0)
            return r;
        r = read(context, page, err);
        if (r < 0)
            return r;
    }
}

int copy_page(const ProtobufCMessage *page, ProtobufCMessage **ret) {
    AUTO(buffer) struct buffer packed = {0};
    rpc_message_pack(page, &packed);
    if (packed.failed)
        return -ENOMEM;
    return rpc_message_unpack(page->descriptor, buffer_span(&packed), NULL, ret);
}
