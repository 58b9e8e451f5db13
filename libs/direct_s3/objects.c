#include "libs/direct_s3/objects.h"

#include "libs/base/file.h"
#include "libs/reapi/intake.h"
#include "libs/store_layout/store_layout.h"

static struct blob_key key_of_blob(const struct reapi_blob *blob) {
    return store_key_of(BLOBS_AREA, &blob->id, "");
}

static int read_result(struct blobstore *store, const char *key, RE(ActionResult) **ret,
                       struct error *err) {
    AUTO(blob_reader) struct blob_reader *reader = NULL;
    int r = store->open(store, key, &reader, err);
    if (r < 0)
        return r;
    if (reader->size > STORE_MAX_MESSAGE_BYTES)
        return -EBADMSG;
    AUTO(memory) void *bytes = malloc(reader->size + 1);
    if (!bytes)
        return -ENOMEM;
    r = reader->read(reader, 0, bytes, reader->size, err);
    if (r < 0)
        return r;
    r = rpc_message_unpack(RE_DESCRIPTOR(action_result), (struct span){bytes, reader->size}, NULL,
                           (ProtobufCMessage **)ret);
    return r == -EINVAL ? -EBADMSG : r;
}

int object_get_result(struct blobstore *store, const struct blob_id *action, RE(ActionResult) **ret,
                      struct error *err) {
    int r = read_result(store, store_key_of(ACTIONS_AREA, action, "").text, ret, err);
    if (r == -ENOENT || r == -EBADMSG)
        return error_set(err, -ENOENT, "the action %s has no result here",
                         blob_name_of(action).text);
    if (r == -EACCES)
        return error_wrap(err, r, "a look-up needs s3:GetObject and s3:ListBucket");
    return r;
}

int object_put_result(struct blobstore *store, const struct blob_id *action,
                      const RE(ActionResult) *result, struct error *err) {
    AUTO(buffer) struct buffer bytes = {0};
    rpc_message_pack(&result->base, &bytes);
    if (bytes.failed)
        return -ENOMEM;
    return blobstore_put(store, store_key_of(ACTIONS_AREA, action, "").text, buffer_span(&bytes),
                         err);
}

int object_find(struct blobstore *store, struct reapi_blob *blob, struct error *err) {
    uint64_t size = 0;
    int r = store->touch(store, key_of_blob(blob).text, &size, err);
    blob->is_missing = r < 0 || size != blob->id.size;
    return r == -ENOENT || r == -EBADMSG ? 0 : r;
}

struct outflow {
    struct blob_writer *writer;
    struct error *err;
};

static int write_piece(void *context, struct span piece) {
    const struct outflow *out = context;
    return out->writer->write(out->writer, piece, out->err);
}

static int pour_file(const struct reapi_blob *blob, struct intake *intake, struct error *err) {
    AUTO(memory) void *block = malloc(BLOB_BLOCK_BYTES);
    if (!block)
        return -ENOMEM;
    for (uint64_t done = 0, part; done < blob->id.size; done += part) {
        part = blob->id.size - done < BLOB_BLOCK_BYTES ? blob->id.size - done : BLOB_BLOCK_BYTES;
        int r = fd_read_at(blob->fd, done, block, part);
        if (r < 0)
            return error_wrap(err, r, "read %s", blob_name_of(&blob->id).text);
        r = intake_add(intake, (struct span){block, part}, false, err);
        if (r < 0)
            return r;
    }
    return 0;
}

/* No server verifies the bytes, and kiln-store trusts what lies in its bucket. */
int object_upload(struct blobstore *store, struct reapi_blob *blob, struct error *err) {
    AUTO(blob_writer) struct blob_writer *writer = NULL;
    int r = store->create(store, key_of_blob(blob).text, blob->id.size, &writer, err);
    if (r < 0)
        return r;
    struct outflow out = {writer, err};
    AUTO(intake) struct intake intake;
    intake_start(&intake, &blob->id, write_piece, &out);
    r = blob->bytes.data ? intake_add(&intake, blob->bytes, false, err)
                         : pour_file(blob, &intake, err);
    if (r < 0)
        return r;
    r = intake_finish(&intake, err);
    if (r < 0)
        return r;
    return writer->commit(writer, err);
}

/* Else uploads would find it there, and never replace it. */
static int discard(struct blobstore *store, const char *key, struct error *err) {
    store->remove(store, key, NULL);
    return error_set(err, -EBADMSG, "%s holds other bytes than its name says", key);
}

static int read_blob(struct blobstore *store, const struct reapi_blob *blob, struct error *err) {
    struct blob_key key = key_of_blob(blob);
    AUTO(blob_reader) struct blob_reader *reader = NULL;
    int r = store->open(store, key.text, &reader, err);
    if (r < 0)
        return r;
    uint64_t size = reader->size;
    if (size != blob->id.size)
        return discard(store, key.text, err);
    AUTO(memory) void *block = malloc(size < BLOB_BLOCK_BYTES ? size : BLOB_BLOCK_BYTES);
    if (!block)
        return -ENOMEM;
    AUTO(intake) struct intake intake;
    intake_start(&intake, &blob->id, blob->sink, blob->context);
    for (uint64_t done = 0, part; done < size; done += part) {
        part = size - done < BLOB_BLOCK_BYTES ? size - done : BLOB_BLOCK_BYTES;
        r = reader->read(reader, done, block, part, err);
        if (r < 0)
            return r;
        r = intake_add(&intake, (struct span){block, part}, false, err);
        if (r < 0)
            return r == -EINVAL ? -EBADMSG : r;
    }
    return intake_finish(&intake, NULL) < 0 ? discard(store, key.text, err) : 0;
}

int object_download(struct blobstore *store, struct reapi_blob *blob, struct error *err) {
    int r = read_blob(store, blob, err);
    blob->result = r;
    return r == -ENOENT || r == -EBADMSG || r == -ENOSPC ? 0 : r;
}
