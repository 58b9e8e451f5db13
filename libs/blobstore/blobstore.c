#include "libs/blobstore/blobstore.h"

#include <stdio.h>

#include "libs/blobstore/caller.h"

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

int blobstore_read(struct blobstore *store, const char *key, span_sink *sink, void *context,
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

struct loop {
    parallel_turn *turn;
    void *context;
    struct blob_caller *caller;
};

static int take_turn(void *context, size_t index, struct error *err) {
    const struct loop *loop = context;
    struct blob_caller *earlier = blob_caller_set(loop->caller);
    int r = loop->turn(loop->context, index, err);
    blob_caller_set(earlier);
    return r;
}

int blobstore_parallel_for(const struct blobstore *store, size_t count, parallel_turn *turn,
                           void *context, struct error *err) {
    struct loop loop = {turn, context, blob_caller_get()};
    return parallel_for(count, store->parallelism, take_turn, &loop, err);
}
