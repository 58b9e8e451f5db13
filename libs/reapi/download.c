#include "google/bytestream/bytestream.rpc.h"
#include "libs/base/arena.h"
#include "libs/reapi/calls.h"
#include "libs/reapi/intake.h"

/* Wrong bytes are the server's fault here. */
static int blame_server(int result) {
    return result == -EINVAL ? -EBADMSG : result;
}

static int take_answer(const struct reapi_blob *blob, const RE(BatchReadBlobsResponse) *response,
                       struct error *err) {
    for (size_t i = 0; i < response->n_responses; i++) {
        const RE(BatchReadBlobsResponse__Response) *answer = response->responses[i];
        struct blob_id id;
        if (blob_id_parse(answer->digest, &id, NULL) < 0 || !blob_id_equal(&id, &blob->id))
            continue;
        AUTO(intake) struct intake intake;
        intake_start(&intake, &id, blob->sink, blob->context);
        return reapi_result_of(answer->status, err)
                   ?: blame_server(intake_add(&intake, span_of_field(answer->data),
                                              answer->compressor == RE_ZSTD, err)
                                       ?: intake_finish(&intake, err));
    }
    return error_set(err, -ENOENT, "the server said nothing of %s", blob_name_of(&blob->id).text);
}

static int read_batch(struct reapi *reapi, const struct reapi_blob **batch, size_t count,
                      struct error *err) {
    AUTO(arena) struct arena arena = {0};
    RE(BatchReadBlobsRequest) request = RE_INIT(BatchReadBlobsRequest, BATCH_READ_BLOBS_REQUEST);
    request.instance_name = (char *)reapi->instance;
    request.acceptable_compressors = (RE(Compressor__Value)[]){RE_ZSTD};
    request.n_acceptable_compressors = reapi->abilities.has_zstd;
    request.digests = arena_new_array(&arena, count, sizeof(void *));
    struct wire_digest *digests = arena_new_array(&arena, count, sizeof(*digests));
    if (!request.digests || !digests)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++)
        request.digests[request.n_digests++] = wire_digest_init(&digests[i], &batch[i]->id);
    AUTO(rpc_message) RE(BatchReadBlobsResponse) *response = NULL;
    int r =
        REAPI_CALL(content_addressable_storage_batch_read_blobs, reapi, &request, &response, err);
    for (size_t i = 0; i < count && r >= 0; i++)
        r = take_answer(batch[i], response, err);
    return r;
}

struct inflow {
    struct intake *intake;
    bool is_compressed;
    struct error *err;
};

static int take_piece(void *context, struct span piece) {
    const struct inflow *in = context;
    return intake_add(in->intake, piece, in->is_compressed, in->err);
}

static int try_stream(struct reapi *reapi, const struct reapi_blob *blob, bool *ret_has_begun,
                      struct error *err) {
    AUTO(buffer) struct buffer name = {0};
    reapi_name_resource(reapi, "", &blob->id, &name);
    AUTO(rpc_stream) struct rpc_stream *stream = NULL;
    int r = name.failed ? -ENOMEM
                        : google_bytestream_byte_stream_read_start(reapi_next(reapi), &stream, err);
    if (r < 0)
        return r;
    Google__Bytestream__ReadRequest request = GOOGLE__BYTESTREAM__READ_REQUEST__INIT;
    request.resource_name = (char *)name.data;
    google_bytestream_byte_stream_read_write(stream, &request, NULL);
    AUTO(intake) struct intake intake;
    intake_start(&intake, &blob->id, blob->sink, blob->context);
    const struct rpc_bulk *data = rpc_stream_set_bulk(stream, BYTESTREAM_DATA_FIELD);
    struct inflow in = {&intake, reapi->abilities.has_zstd, err};
    const Google__Bytestream__ReadResponse *response;
    while ((r = google_bytestream_byte_stream_read_read(stream, &response, err)) > 0) {
        *ret_has_begun = true;
        if ((r = rpc_bulk_pour(data, take_piece, &in)) < 0)
            return blame_server(r);
    }
    return r < 0 ? r : blame_server(intake_finish(&intake, err));
}

/* Repeated like REAPI_CALL, while the sink has had nothing. */
static int read_stream(struct reapi *reapi, const struct reapi_blob *blob, struct error *err) {
    bool has_begun = false;
    int r = try_stream(reapi, blob, &has_begun, err);
    return r == -EAGAIN && !has_begun ? try_stream(reapi, blob, &has_begun, err) : r;
}

int reapi_download(struct reapi *reapi, const struct reapi_blob *blobs, size_t count,
                   struct error *err) {
    AUTO(memory) const struct reapi_blob **small = calloc(count + 1, sizeof(void *));
    size_t small_count = 0;
    int r = small ? 0 : -ENOMEM;
    for (const struct reapi_blob *blob = blobs; blob < blobs + count && r >= 0; blob++) {
        if (!blob->sink || blob_id_is_empty(&blob->id))
            continue;
        if (reapi_is_batched(reapi, &blob->id))
            small[small_count++] = blob;
        else
            r = read_stream(reapi, blob, err);
    }
    return r < 0 ? r : reapi_in_batches(reapi, small, small_count, read_batch, err);
}
