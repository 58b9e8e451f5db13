#include "google/bytestream/bytestream.rpc.h"
#include "libs/base/arena.h"
#include "libs/base/parallel.h"
#include "libs/reapi/calls.h"
#include "libs/reapi/intake.h"

enum {
    MAX_STREAMS = 8,
};

/* Wrong bytes are the server's fault here. */
static int blame_server(int result) {
    return result == -EINVAL ? -EBADMSG : result;
}

/* Servers usually answer in the order of the request, so the search starts at the blob's place. */
static int take_answer(const struct reapi_blob *blob, size_t place,
                       const RE(BatchReadBlobsResponse) *response, struct error *err) {
    for (size_t i = 0; i < response->n_responses; i++) {
        const RE(BatchReadBlobsResponse__Response) *answer =
            response->responses[(place + i) % response->n_responses];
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

/* Returns a failure that is not this blob's alone. */
static int note_result(struct reapi_blob *blob, int result) {
    blob->result = result;
    return result == -ENOENT || result == -EBADMSG || result == -ENOSPC ? 0 : result;
}

static int read_batch(struct reapi *reapi, struct reapi_blob **batch, size_t count,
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
        r = note_result(batch[i], take_answer(batch[i], i, response, err));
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

/* The streams and the batches go side by side, so that all take one round trip. */
struct download {
    const struct reapi *reapi;
    struct reapi_blob **small;
    size_t small_count;
    struct reapi_blob **large;
    size_t large_count;
};

static int take_turn(void *context, size_t index, struct error *err) {
    const struct download *download = context;
    struct reapi reapi = *download->reapi;
    if (index == download->large_count)
        return reapi_in_batches(&reapi, download->small, download->small_count, read_batch, err);
    return note_result(download->large[index], read_stream(&reapi, download->large[index], err));
}

int reapi_download_each(struct reapi *reapi, struct reapi_blob *blobs, size_t count,
                        struct error *err) {
    for (size_t i = 0; i < count; i++)
        blobs[i].result = 0;
    if (reapi->backend)
        return reapi->backend->download_each(reapi, blobs, count, err);
    AUTO(memory) struct reapi_blob **small = calloc(2 * count + 1, sizeof(void *));
    if (!small)
        return -ENOMEM;
    struct download download = {reapi, small, .large = small + count};
    for (struct reapi_blob *blob = blobs; blob < blobs + count; blob++) {
        if (!blob->sink || blob_id_is_empty(&blob->id))
            continue;
        if (reapi_is_batched(reapi, &blob->id))
            download.small[download.small_count++] = blob;
        else
            download.large[download.large_count++] = blob;
    }
    return parallel_for(download.large_count + (download.small_count > 0), MAX_STREAMS, take_turn,
                        &download, err);
}

int reapi_download(struct reapi *reapi, struct reapi_blob *blobs, size_t count, struct error *err) {
    int r = reapi_download_each(reapi, blobs, count, err);
    for (size_t i = 0; i < count && r >= 0; i++)
        if (blobs[i].result < 0)
            r = error_set(err, blobs[i].result, "cannot get the blob %s: %s",
                          blob_name_of(&blobs[i].id).text,
                          blobs[i].result == -EBADMSG ? "other bytes came"
                                                      : error_text(NULL, blobs[i].result));
    return r;
}
