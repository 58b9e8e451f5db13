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
