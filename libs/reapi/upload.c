#include <sys/random.h>

#include "google/bytestream/bytestream.rpc.h"
#include "libs/base/arena.h"
#include "libs/base/compression.h"
#include "libs/base/file.h"
#include "libs/reapi/calls.h"

enum {
    PIECE_BYTES = 256 * 1024,
};

/* Passes the blob to `sink`, in pieces. */
static int pour(const struct reapi_blob *blob, bool compresses, span_sink *sink, void *context) {
    AUTO(compressor) struct compressor compressor = {sink, .context = context};
    AUTO(memory) char *room = blob->bytes.data ? NULL : malloc(PIECE_BYTES);
    int r = blob->bytes.data || room ? 0 : -ENOMEM;
    for (uint64_t done = 0; done < blob->id.size && r >= 0;) {
        uint64_t rest = blob->id.size - done;
        struct span piece = {room ?: (const char *)blob->bytes.data + done,
                             rest < PIECE_BYTES ? rest : PIECE_BYTES};
        r = room ? fd_read_at(blob->fd, done, room, piece.size) : 0;
        done += piece.size;
        if (r >= 0)
            r = compresses ? compressor_add(&compressor, piece, done == blob->id.size)
                           : sink(context, piece);
    }
    return r;
}

struct batched {
    RE(BatchUpdateBlobsRequest__Request) request;
    struct wire_digest digest;
};

static int add_to_batch(const struct reapi *reapi, const struct reapi_blob *blob,
                        struct arena *arena, RE(BatchUpdateBlobsRequest) *request) {
    AUTO(buffer) struct buffer data = {0};
    bool compresses = reapi->abilities.takes_zstd_in_batches;
    int r = pour(blob, compresses, buffer_sink, &data);
    /* The batch was measured by plain sizes. */
    if (r >= 0 && data.size > blob->id.size) {
        data.size = 0;
        r = pour(blob, compresses = false, buffer_sink, &data);
    }
    struct batched *item = arena_new_array(arena, 1, sizeof(*item));
    char *copy = r < 0 ? NULL : arena_strndup(arena, (const char *)data.data, data.size);
    if (!item || !copy)
        return r < 0 ? r : -ENOMEM;
    item->request = RE_INIT(BatchUpdateBlobsRequest__Request, BATCH_UPDATE_BLOBS_REQUEST__REQUEST);
    item->request.digest = wire_digest_init(&item->digest, &blob->id);
    item->request.data = field_of_span((struct span){copy, data.size});
    item->request.compressor = compresses ? RE_ZSTD : 0;
    request->requests[request->n_requests++] = &item->request;
    return 0;
}

static int write_batch(struct reapi *reapi, struct reapi_blob **batch, size_t count,
                       struct error *err) {
    AUTO(arena) struct arena arena = {0};
    RE(BatchUpdateBlobsRequest) request =
        RE_INIT(BatchUpdateBlobsRequest, BATCH_UPDATE_BLOBS_REQUEST);
    request.instance_name = (char *)reapi->instance;
    request.requests = arena_new_array(&arena, count, sizeof(void *));
    int r = request.requests ? 0 : -ENOMEM;
    for (size_t i = 0; i < count && r >= 0; i++)
        r = add_to_batch(reapi, batch[i], &arena, &request);
    AUTO(rpc_message) RE(BatchUpdateBlobsResponse) *response = NULL;
    if (r >= 0)
        r = REAPI_CALL(content_addressable_storage_batch_update_blobs, reapi, &request, &response,
                       err);
    for (size_t i = 0; r >= 0 && i < response->n_responses; i++)
        r = reapi_result_of(response->responses[i]->status, err);
    return r;
}

struct outflow {
    struct rpc_stream *stream;
    Google__Bytestream__WriteRequest request;
};

static int send_piece(void *context, struct span piece) {
    struct outflow *out = context;
    out->request.data = field_of_span(piece);
    int r = google_bytestream_byte_stream_write_write(out->stream, &out->request, NULL);
    out->request.resource_name = "";
    out->request.write_offset += (int64_t)piece.size;
    return r;
}

static void name_upload(const struct reapi *reapi, const struct blob_id *id, struct buffer *out) {
    struct digest random = {0};
    out->failed |= getrandom(&random, sizeof(random), 0) < 0;
    struct digest_hex hex = digest_to_hex(&random);
    char middle[64];
    snprintf(middle, sizeof(middle), "uploads/%.8s-%.4s-4%.3s-8%.3s-%.12s/", hex.text, hex.text + 8,
             hex.text + 12, hex.text + 15, hex.text + 18);
    reapi_name_resource(reapi, middle, id, out);
}

static int write_stream(struct reapi *reapi, const struct reapi_blob *blob, struct error *err) {
    AUTO(buffer) struct buffer name = {0};
    name_upload(reapi, &blob->id, &name);
    AUTO(rpc_stream) struct rpc_stream *stream = NULL;
    int r = name.failed
                ? -ENOMEM
                : google_bytestream_byte_stream_write_start(reapi_next(reapi), &stream, err);
    if (r < 0)
        return r;
    struct outflow out = {stream, GOOGLE__BYTESTREAM__WRITE_REQUEST__INIT};
    out.request.resource_name = (char *)name.data;
    r = pour(blob, reapi->abilities.has_zstd, send_piece, &out);
    out.request.finish_write = true;
    if (r >= 0)
        r = send_piece(&out, (struct span){0});
    /* A server that has the blob ends the call early, and its status tells. */
    if (r < 0 && r != -EPIPE)
        return error_wrap(err, r, "read %s", blob_name_of(&blob->id).text);
    rpc_stream_close(stream);
    const Google__Bytestream__WriteResponse *response;
    r = google_bytestream_byte_stream_write_read(stream, &response, err);
    if (r <= 0)
        return r < 0 ? r : error_set(err, -EIO, "the server did not confirm an upload");
    int64_t committed = response->committed_size;
    if (committed != -1 && committed != (int64_t)blob->id.size &&
        committed != out.request.write_offset)
        return error_set(err, -EIO, "the server took only a part of an upload");
    r = google_bytestream_byte_stream_write_read(stream, &response, err);
    return r < 0 ? r : 0;
}

static bool has_twin_before(const struct reapi_blob *blobs, const struct reapi_blob *blob) {
    while (blobs < blob && !(blobs->is_missing && blob_id_equal(&blobs->id, &blob->id)))
        blobs++;
    return blobs < blob;
}

int reapi_upload(struct reapi *reapi, struct reapi_blob *blobs, size_t count, struct error *err) {
    if (reapi->backend)
        return reapi->backend->upload(reapi, blobs, count, err);
    AUTO(memory) struct reapi_blob **small = calloc(count + 1, sizeof(void *));
    size_t small_count = 0;
    int r = small ? 0 : -ENOMEM;
    for (struct reapi_blob *blob = blobs; blob < blobs + count && r >= 0; blob++) {
        blob->is_missing &= blob->id.size > 0 && !has_twin_before(blobs, blob);
        if (blob->is_missing && reapi_is_batched(reapi, &blob->id))
            small[small_count++] = blob;
        else if (blob->is_missing)
            r = write_stream(reapi, blob, err);
    }
    return r < 0 ? r : reapi_in_batches(reapi, small, small_count, write_batch, err);
}
