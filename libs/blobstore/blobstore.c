#include "libs/blobstore/blobstore.h"

#include <stdio.h>

struct blob_key blob_key_of(const char *area, const char *name) {
    struct blob_key key;
    snprintf(key.text, sizeof(key.text), "%s/%s", area, name);
    return key;
}

void blobstore_free(struct blobstore *store) {
    if (store)
        store->free(store);
}

void blob_reader_free(struct blob_reader *reader) {
    if (reader)
        reader->free(reader);
}

void blob_writer_free(struct blob_writer *writer) {
    if (writer)
        writer->free(writer);
}

int blobstore_put(struct blobstore *store, const char *key, struct span bytes, struct error *err) {
    AUTO(blob_writer) struct blob_writer *writer = NULL;
    int r = store->create(store, key, bytes.size, &writer, err);
    return r < 0 ? r : writer->write(writer, bytes, err) ?: writer->commit(writer, err);
}

int blobstore_pour(struct blobstore *store, const char *key, span_sink *sink, void *context,
                   struct error *err) {
    AUTO(blob_reader) struct blob_reader *reader = NULL;
    AUTO(memory) void *block = malloc(BLOB_BLOCK_BYTES);
    int r = block ? store->open(store, key, &reader, err) : -ENOMEM;
    for (uint64_t done = 0, part; r >= 0 && done < reader->size; done += part) {
        part = reader->size - done < BLOB_BLOCK_BYTES ? reader->size - done : BLOB_BLOCK_BYTES;
        r = reader->read(reader, done, block, part, err)
                ?: sink(context, (struct span){block, part});
    }
    return r;
}

static int add_id(void *ids, const struct blob_listing *blob, struct error *err) {
    return time_id_list_add(ids, blob->name);
}

int blobstore_list_ids(struct blobstore *store, const char *directory, time_id_list *ids,
                       struct error *err) {
    int r = store->list(store, directory, add_id, ids, err);
    vector_sort(ids, time_id_compare);
    return r;
}
