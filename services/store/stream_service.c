#include <inttypes.h>

#include "google/bytestream/bytestream.rpc.h"
#include "services/store/resource.h"
#include "services/store/services.h"

static int find_resource(struct rpc_call *call, const char *name, bool is_upload,
                         struct resource *ret, struct instance *ret_instance, struct error *err) {
    return resource_parse(name, is_upload, ret, err)
               ?: instance_of_call(call, ret->instance, 0, ret_instance, err);
}

/* --- Read. */

struct outflow {
    struct rpc_call *call;
    struct error *err;
    uint64_t left_bytes; /* plain ones */
    struct compressor compressor;
};

static void outflow_cleanup(struct outflow *out) {
    compressor_cleanup(&out->compressor);
}

static int send_data(const struct outflow *out, struct span data, bool is_last) {
    Google__Bytestream__ReadResponse response = GOOGLE__BYTESTREAM__READ_RESPONSE__INIT;
    response.data = field_of_span(data);
    return (is_last ? rpc_call_send_last : rpc_call_send)(out->call, &response.base, out->err);
}

static int send_plain(void *context, struct span piece) {
    struct outflow *out = context;
    out->left_bytes -= piece.size;
    return send_data(out, piece, out->left_bytes == 0);
}

static int send_packed(void *out, struct span piece) {
    return send_data(out, piece, false);
}

static int compress_piece(void *context, struct span piece) {
    struct outflow *out = context;
    out->left_bytes -= piece.size;
    return compressor_add(&out->compressor, piece, out->left_bytes == 0);
}

static int read_blob(struct rpc_call *call, const Google__Bytestream__ReadRequest *request,
                     struct error *err) {
    struct resource resource;
    struct instance instance;
    int r = find_resource(call, request->resource_name, false, &resource, &instance, err);
    if (r < 0)
        return r;
    uint64_t offset = (uint64_t)request->read_offset;
    uint64_t limit = (uint64_t)request->read_limit;
    if (offset > resource.id.size)
        return error_set(err, -ERANGE, "the offset %" PRId64 " is outside the blob",
                         request->read_offset);
    if (request->read_limit < 0 || (limit && resource.is_compressed))
        return error_set(err, -EINVAL,
                         "a read's limit is not negative, and is 0 if it is compressed");
    uint64_t size = limit && limit < resource.id.size - offset ? limit : resource.id.size - offset;

    AUTO(outflow) struct outflow out = {call, err, size, {send_packed, .context = &out}};
    if (resource.is_compressed)
        r = claim_add(rpc_call_claim(call),
                      size < COMPRESSOR_BYTES / 8 ? 8 * size : COMPRESSOR_BYTES);
    if (r == 0)
        r = cas_read(&instance, &resource.id, offset, offset + size,
                     resource.is_compressed ? compress_piece : send_plain, &out, err);
    /* Even nothing is a frame. */
    return r == 0 && resource.is_compressed && size == 0 ? compress_piece(&out, (struct span){0})
                                                         : r;
}

/* --- Write. */

static int check_sequel(const Google__Bytestream__WriteRequest *request, const char *name,
                        int64_t offset, struct error *err) {
    if (*request->resource_name && strcmp(request->resource_name, name) != 0)
        return error_set(err, -EINVAL, "the resource's name changes within the stream");
    if (request->write_offset != offset)
        return error_set(err, -EINVAL,
                         "the write offset is %" PRId64 ", but the upload is at %" PRId64,
                         request->write_offset, offset);
    return 0;
}

struct inflow {
    const struct rpc_bulk *data;
    const char *name;
    bool is_compressed;
    struct upload *upload;
    struct error *err;
};

static int take_piece(void *context, struct span piece) {
    const struct inflow *in = context;
    return upload_add(in->upload, piece, in->is_compressed, in->err);
}

/* From the first request on. For compressed data, offsets go on by its size as it is sent. */
static int take_data(struct rpc_call *call, const Google__Bytestream__WriteRequest *request,
                     struct inflow *in, int64_t *ret_size, struct error *err) {
    struct upload *upload = in->upload;
    for (int64_t offset = request->write_offset;;) {
        int r =
            check_sequel(request, in->name, offset, err) ?: rpc_bulk_pour(in->data, take_piece, in);
        if (r < 0)
            return r;
        *ret_size = offset += (int64_t)in->data->size;
        if (request->finish_write)
            return upload_commit(upload, err);
        if ((r = google_bytestream_byte_stream_write_receive(call, &request, err)) <= 0) {
            *ret_size = (int64_t)upload_size(upload);
            return r;
        }
    }
}

static int write_blob(struct rpc_call *call, Google__Bytestream__WriteResponse *response,
                      struct error *err) {
    const struct store_services *services = rpc_call_context(call);
    const struct rpc_bulk *data = rpc_call_set_bulk(call, BYTESTREAM_DATA_FIELD);
    const Google__Bytestream__WriteRequest *request;
    int r = google_bytestream_byte_stream_write_receive(call, &request, err);
    if (r <= 0)
        return r < 0 ? r : error_set(err, -EINVAL, "the stream has no request");
    struct resource resource;
    struct instance instance;
    if ((r = find_resource(call, request->resource_name, true, &resource, &instance, err)) < 0)
        return r;
    if (request->write_offset < 0)
        return error_set(err, -EINVAL, "the write offset is negative");
    AUTO(memory) char *name = strdup(request->resource_name);
    /* An empty blob is still to be verified. */
    r = !name ? -ENOMEM : resource.id.size > 0 ? cas_has(&instance, &resource.id, err) : 0;
    AUTO(upload) struct upload *upload = NULL;
    if (r == 0)
        r = upload_take(services->uploads, &instance, name, &resource.id,
                        (uint64_t)request->write_offset, &upload, err)
                ?: take_data(call, request,
                             &(struct inflow){data, name, resource.is_compressed, upload, err},
                             &response->committed_size, err);
    if (r <= 0 && r != -EEXIST)
        return r;
    response->committed_size = resource.is_compressed ? -1 : (int64_t)resource.id.size;
    return 0;
}

/* ByteStream would have NOT_FOUND for an upload that is not known. But Bazel asks this before each
 * retry, and gives up at an error. */
static int query_write_status(struct rpc_call *call,
                              const Google__Bytestream__QueryWriteStatusRequest *request,
                              Google__Bytestream__QueryWriteStatusResponse *response,
                              struct error *err) {
    const struct store_services *services = rpc_call_context(call);
    struct resource resource;
    struct instance instance;
    int r = find_resource(call, request->resource_name, true, &resource, &instance, err);
    if (r < 0)
        return r;
    /* In this order, one that is committed meanwhile is found either way. */
    uint64_t size = uploads_progress(services->uploads, request->resource_name);
    if ((r = cas_has(&instance, &resource.id, err)) < 0)
        return r;
    response->complete = r;
    response->committed_size = (int64_t)(r ? resource.id.size : size);
    return 0;
}

struct rpc_service stream_service_bind(struct store_services *services) {
    static const struct google_bytestream_byte_stream_handlers handlers = {
        .read = read_blob,
        .write = write_blob,
        .query_write_status = query_write_status,
    };
    return google_bytestream_byte_stream_bind(&handlers, services);
}
