#include <inttypes.h>
#include <stdio.h>

#include "libs/base/utf8.h"
#include "services/store/services.h"
#include "services/store/trees.h"

enum {
    MAX_PAGE_BYTES = 1 << 20,
};

static int find_missing_blobs(struct rpc_call *call, const RE(FindMissingBlobsRequest) *request,
                              RE(FindMissingBlobsResponse) *response, struct error *err) {
    size_t count = request->n_blob_digests;
    struct sought_blob *blobs = rpc_call_allocate(call, count, sizeof(*blobs));
    response->missing_blob_digests = rpc_call_allocate(call, count, sizeof(void *));
    struct instance instance;
    int r = blobs && response->missing_blob_digests ? INSTANCE_OF(call, request, &instance, err)
                                                    : -ENOMEM;
    for (size_t i = 0; i < count && r >= 0; i++)
        r = blob_id_parse(request->blob_digests[i], &blobs[i].id, err);
    if (r < 0 || (r = cas_find(&instance, blobs, count, err)) < 0)
        return r;
    for (size_t i = 0; i < count; i++)
        if (!blobs[i].is_there)
            response->missing_blob_digests[response->n_missing_blob_digests++] =
                request->blob_digests[i];
    return 0;
}

/* --- Batches. Each blob fails or succeeds alone. */

struct batch_item {
    union {
        RE(BatchUpdateBlobsResponse__Response) written;
        RE(BatchReadBlobsResponse__Response) read;
    };
    RE(Status) status;
    char message[232];
};

struct batch {
    struct rpc_call *call;
    struct instance instance;
    const void *request;
    struct batch_item *items;
    bool compresses;
};

static uint64_t size_of(const RE(Digest) *digest) {
    return !digest || digest->size_bytes < 0 ? 0 : (uint64_t)digest->size_bytes;
}

static int check_batch_size(uint64_t bytes, struct error *err) {
    if (bytes <= MAX_BATCH_BYTES)
        return 0;
    return error_set(err, -EINVAL, "a batch holds %d bytes at most; use ByteStream for more",
                     MAX_BATCH_BYTES);
}

static RE(Status) *status_of(struct batch_item *item, int result, const struct error *err) {
    item->status = RE_INIT(Status, STATUS);
    item->status.code = rpc_status_of(result);
    item->status.message = item->message;
    if (result < 0)
        snprintf(item->message, sizeof(item->message), "%s", error_text(err, result));
    utf8_repair(item->message);
    return &item->status;
}

static int write_blob(const struct instance *instance,
                      const RE(BatchUpdateBlobsRequest__Request) *request, struct error *err) {
    if (request->compressor != 0 && request->compressor != RE_ZSTD)
        return error_set(err, -EINVAL, "the only compressor here is zstd");
    struct blob_id id;
    AUTO(cas_writer) struct cas_writer writer = {0};
    return blob_id_parse(request->digest, &id, err) ?: cas_writer_begin(&writer, instance, &id, err)
           ?: cas_writer_add(&writer, span_of_field(request->data), request->compressor == RE_ZSTD, err)
           ?: cas_writer_commit(&writer, err);
}

static int write_item(void *context, size_t index, struct error *err) {
    const struct batch *batch = context;
    const RE(BatchUpdateBlobsRequest) *request = batch->request;
    struct batch_item *item = &batch->items[index];
    item->written =
        RE_INIT(BatchUpdateBlobsResponse__Response, BATCH_UPDATE_BLOBS_RESPONSE__RESPONSE);
    item->written.digest = request->requests[index]->digest;
    item->written.status =
        status_of(item, write_blob(&batch->instance, request->requests[index], err), err);
    return rpc_call_check(batch->call, err);
}

static int batch_update_blobs(struct rpc_call *call, const RE(BatchUpdateBlobsRequest) *request,
                              RE(BatchUpdateBlobsResponse) *response, struct error *err) {
    size_t count = request->n_requests;
    uint64_t bytes = 0;
    for (size_t i = 0; i < count && bytes <= MAX_BATCH_BYTES; i++) {
        const RE(BatchUpdateBlobsRequest__Request) *item = request->requests[i];
        bytes += item->compressor ? size_of(item->digest) : item->data.len;
    }
    struct batch batch = {call, .request = request};
    int r = INSTANCE_OF(call, request, &batch.instance, err) ?: check_batch_size(bytes, err);
    if (r < 0)
        return r;
    batch.items = rpc_call_allocate(call, count, sizeof(*batch.items));
    response->responses = rpc_call_allocate(call, count, sizeof(void *));
    if (!batch.items || !response->responses)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++)
        response->responses[response->n_responses++] = &batch.items[i].written;
    return blobstore_parallel_for(batch.instance.store->blobs, count, write_item, &batch, err);
}

/* The field has room for all of the blob. */
static int append_to_field(void *context, struct span piece) {
    ProtobufCBinaryData *field = context;
    memcpy(field->data + field->len, piece.data, piece.size);
    field->len += piece.size;
    return 0;
}

static void compress_if_it_pays(RE(BatchReadBlobsResponse__Response) *read) {
    AUTO(buffer) struct buffer packed = {0};
    AUTO(compressor) struct compressor compressor = {buffer_sink, .context = &packed};
    if (compressor_add(&compressor, span_of_field(read->data), true) < 0 ||
        packed.size >= read->data.len)
        return;
    read->data.len = 0;
    append_to_field(&read->data, buffer_span(&packed));
    read->compressor = RE_ZSTD;
}

static int read_item(void *context, size_t index, struct error *err) {
    const struct batch *batch = context;
    struct batch_item *item = &batch->items[index];
    struct blob_id id;
    int r =
        blob_id_parse(item->read.digest, &id, err)
            ?: cas_read(&batch->instance, &id, 0, id.size, append_to_field, &item->read.data, err);
    if (r < 0)
        item->read.data.len = 0;
    else if (batch->compresses)
        compress_if_it_pays(&item->read);
    item->read.status = status_of(item, r, err);
    return rpc_call_check(batch->call, err);
}

static int batch_read_blobs(struct rpc_call *call, const RE(BatchReadBlobsRequest) *request,
                            RE(BatchReadBlobsResponse) *response, struct error *err) {
    size_t count = request->n_digests;
    uint64_t bytes = 0;
    for (size_t i = 0; i < count && bytes <= MAX_BATCH_BYTES; i++)
        bytes += size_of(request->digests[i]);
    struct batch batch = {call,
                          .compresses = compressors_have_zstd(request->acceptable_compressors,
                                                              request->n_acceptable_compressors)};
    int r = INSTANCE_OF(call, request, &batch.instance, err) ?: check_batch_size(bytes, err);
    if (r < 0)
        return r;
    batch.items = rpc_call_allocate(call, count, sizeof(*batch.items));
    response->responses = rpc_call_allocate(call, count, sizeof(void *));
    uint8_t *room = rpc_call_allocate(call, bytes, 1);
    if (!batch.items || !response->responses || !room)
        return -ENOMEM;
    for (size_t i = 0; i < count; room += size_of(request->digests[i++])) {
        RE(BatchReadBlobsResponse__Response) *read = &batch.items[i].read;
        *read = RE_INIT(BatchReadBlobsResponse__Response, BATCH_READ_BLOBS_RESPONSE__RESPONSE);
        read->digest = request->digests[i];
        read->data.data = room;
        response->responses[response->n_responses++] = read;
    }
    return blobstore_parallel_for(batch.instance.store->blobs, count, read_item, &batch, err);
}

/* --- Trees. A page's token is the number of directories before the next one. */

struct pager {
    struct rpc_call *call;
    uint64_t page_size;
    uint64_t skipped_count;
    uint64_t seen_count;
    struct buffer page; /* a GetTreeResponse */
    uint64_t held_count;
};

static void pager_cleanup(struct pager *pager) {
    buffer_cleanup(&pager->page);
}

static int send_page(struct pager *pager, bool is_last, struct error *err) {
    char token[24];
    snprintf(token, sizeof(token), "%" PRIu64, pager->seen_count);
    RE(GetTreeResponse) end = RE_INIT(GetTreeResponse, GET_TREE_RESPONSE);
    end.next_page_token = is_last ? "" : token;
    rpc_message_pack(&end.base, &pager->page);
    AUTO(claim) struct claim claim = {.quota = rpc_call_claim(pager->call)->quota};
    AUTO(rpc_message) ProtobufCMessage *page = NULL;
    int r = pager->page.failed
                ? -ENOMEM
                : rpc_message_unpack(end.base.descriptor, buffer_span(&pager->page), &claim, &page);
    pager->page.size = pager->held_count = 0;
    return r < 0 ? r : rpc_call_send(pager->call, page, err);
}

static int add_to_page(void *context, const struct blob_id *id, const RE(Directory) *directory,
                       struct error *err) {
    struct pager *pager = context;
    if (!directory && pager->seen_count == 0)
        return error_set(err, -ENOENT, "the root %s is not in the store", blob_name_of(id).text);
    int r = rpc_call_check(pager->call, err);
    if (r == 0 && directory && pager->held_count > 0 &&
        (pager->held_count == pager->page_size || pager->page.size + id->size > MAX_PAGE_BYTES))
        r = send_page(pager, false, err);
    if (r < 0 || pager->seen_count++ < pager->skipped_count || !directory)
        return r;
    /* Messages that follow each other on the wire are one, with their lists joined. */
    RE(GetTreeResponse) one = RE_INIT(GetTreeResponse, GET_TREE_RESPONSE);
    one.directories = (RE(Directory) **)&directory;
    one.n_directories = 1;
    rpc_message_pack(&one.base, &pager->page);
    pager->held_count++;
    return 0;
}

static int get_tree(struct rpc_call *call, const RE(GetTreeRequest) *request, struct error *err) {
    const char *token = request->page_token;
    if (request->page_size < 0)
        return error_set(err, -EINVAL, "the page size is negative");
    if (token[strspn(token, "0123456789")])
        return error_set(err, -EINVAL, "the page token is not one that this server gave");
    AUTO(pager)
    struct pager pager = {call, (uint64_t)request->page_size,
                          .skipped_count = strtoull(token, NULL, 10)};
    struct instance instance;
    struct blob_id root;
    int r = INSTANCE_OF(call, request, &instance, err) ?: blob_id_parse(request->root_digest, &root, err)
                ?: claim_add(rpc_call_claim(call), 2 * (uint64_t)MAX_PAGE_BYTES)
                ?: tree_walk_blobs(&instance, &root, add_to_page, &pager, err);
    return r < 0 ? r : send_page(&pager, true, err);
}

struct rpc_service cas_service_bind(struct store_services *services) {
    static const struct RE_RPC(content_addressable_storage_handlers) handlers = {
        .find_missing_blobs = find_missing_blobs,
        .batch_update_blobs = batch_update_blobs,
        .batch_read_blobs = batch_read_blobs,
        .get_tree = get_tree,
    };
    return RE_RPC(content_addressable_storage_bind)(&handlers, services);
}
