#include "libs/heap_client/transfer.h"

#include "libs/base/file.h"
#include "libs/client/pages.h"

enum {
    PIECE_BYTES = 1 << 20,
};

static int write_page(void *file, const void *page, struct error *err) {
    const HEAP(ExportResponse) *response = page;
    return export_file_write(file, span_of_field(response->data), err);
}

int heap_export_profile(struct rpc_client *client, const HEAP(ExportRequest) * request,
                        struct export_file *file, struct error *err) {
    return read_pages(client, kiln_heap_v1_heap_service_export_start, &request->base, write_page,
                      file, err);
}

/* If a write to the stream fails, the next read of it tells why. */
static int send_file(struct rpc_stream *stream, int fd) {
    AUTO(memory) uint8_t *piece = malloc(PIECE_BYTES);
    if (!piece)
        return -ENOMEM;
    HEAP(ImportRequest) request = HEAP_INIT(IMPORT_REQUEST);
    for (;;) {
        ssize_t size = fd_read_full(fd, piece, PIECE_BYTES);
        if (size <= 0)
            return (int)size;
        request.data = field_of_span((struct span){piece, (size_t)size});
        if (rpc_stream_write(stream, &request.base, NULL) < 0)
            return 0;
    }
}

int heap_import_profile(struct rpc_client *client, int fd, struct time_id *ret, struct error *err) {
    AUTO(rpc_stream) struct rpc_stream *stream = NULL;
    int r = kiln_heap_v1_heap_service_import_start(client, &stream, err);
    if (r < 0)
        return r;
    r = send_file(stream, fd);
    if (r < 0)
        return r;
    rpc_stream_close(stream);
    bool was_there = false;
    for (const ProtobufCMessage *message; (r = rpc_stream_read(stream, &message, err)) > 0;) {
        const HEAP(ImportResponse) *response = (const void *)message;
        snprintf(ret->text, sizeof(ret->text), "%s",
                 response->profile ? response->profile->id : "");
        was_there = response->was_there;
    }
    return r < 0 ? r : was_there;
}
