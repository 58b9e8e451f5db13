#include "libs/blobstore/blobstore.h"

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
