#include "libs/blobstore/checked.h"

#include <stdalign.h>
#include <stdio.h>

#include "libs/base/checksum.h"

static const char header[9] = "KILNBLOB\1";

enum {
    SUM_BYTES = sizeof(struct checksum),
    STRIDE_BYTES = BLOB_BLOCK_BYTES + SUM_BYTES,
};

struct checked {
    struct blobstore base;
    struct blobstore *inner;
    struct blob_counters *counters;
};

static uint64_t outer_size_of(uint64_t size) {
    return sizeof(header) + size + SUM_BYTES * (size / BLOB_BLOCK_BYTES + 1);
}

static bool find_size(uint64_t outer_size, uint64_t *ret) {
    if (outer_size < outer_size_of(0))
        return false;
    uint64_t rest = outer_size - outer_size_of(0);
    *ret = rest - SUM_BYTES * (rest / STRIDE_BYTES);
    return outer_size_of(*ret) == outer_size;
}

static struct checksum bind_sum(struct checksum sum, const char *key, uint64_t size,
                                uint64_t index) {
    uint8_t storage[BLOB_MAX_KEY_BYTES + 64];
    AUTO(buffer) struct buffer place = BUFFER_ON(storage);
    buffer_put_number(&place, size);
    buffer_put_number(&place, index);
    buffer_append(&place, key, strlen(key));
    struct checksum mask = checksum_of(buffer_span(&place));
    for (size_t i = 0; i < SUM_BYTES; i++)
        sum.bytes[i] ^= mask.bytes[i];
    return sum;
}

static int discard(struct checked *store, const char *key, struct error *err) {
    counter_add(&store->counters->damaged_count, 1);
    store->inner->remove(store->inner, key, NULL);
    return error_set(err, -EBADMSG, "%s was damaged, and has been removed", key);
}

static int touch(struct blobstore *base, const char *key, uint64_t *ret_size, struct error *err) {
    struct checked *store = (struct checked *)base;
    uint64_t outer_size;
    int r = store->inner->touch(store->inner, key, &outer_size, err);
    return r < 0 ? r : find_size(outer_size, ret_size) ? 0 : discard(store, key, err);
}

/* --- Reading. */

struct reader {
    struct blob_reader base;
    struct checked *store;
    struct blob_reader *inner;
    char key[BLOB_MAX_KEY_BYTES + 1];
    uint8_t *block;       /* for reads of a part of one */
    uint64_t block_index; /* UINT64_MAX while it holds none */
};

static size_t block_size(const struct reader *reader, uint64_t index) {
    uint64_t rest = reader->base.size - index * BLOB_BLOCK_BYTES;
    return rest < BLOB_BLOCK_BYTES ? rest : BLOB_BLOCK_BYTES;
}

static int load_block(struct reader *reader, uint64_t index, void *data, struct error *err) {
    struct blob_reader *inner = reader->inner;
    size_t size = block_size(reader, index);
    uint64_t offset = sizeof(header) + index * STRIDE_BYTES;
    char head[sizeof(header)];
    struct checksum stored;
    int r = index == 0 ? inner->read(inner, 0, head, sizeof(head), err) : 0;
    if (r == 0)
        r = inner->read(inner, offset, data, size, err)
                ?: inner->read(inner, offset + size, &stored, SUM_BYTES, err);
    if (r < 0)
        return r == -ENODATA ? discard(reader->store, reader->key, err) : r;
    struct checksum sum = checksum_of((struct span){data, size});
    if ((index == 0 && memcmp(head, header, sizeof(header)) != 0) ||
        !checksum_equal(stored, bind_sum(sum, reader->key, reader->base.size, index)))
        return discard(reader->store, reader->key, err);
    return 0;
}

static int hold_block(struct reader *reader, uint64_t index, struct error *err) {
    if (!reader->block && !(reader->block = malloc(block_size(reader, 0))))
        return -ENOMEM;
    int r = reader->block_index == index ? 0 : load_block(reader, index, reader->block, err);
    reader->block_index = r < 0 ? UINT64_MAX : index;
    return r;
}

static int read_range(struct blob_reader *base, uint64_t offset, void *data, size_t size,
                      struct error *err) {
    struct reader *reader = (struct reader *)base;
    if (offset > base->size || size > base->size - offset)
        return error_set(err, -ERANGE, "a read goes past the end of %s", reader->key);
    int r = 0;
    for (size_t done = 0, part; done < size && r == 0; done += part) {
        uint64_t index = (offset + done) / BLOB_BLOCK_BYTES;
        size_t skipped = (offset + done) % BLOB_BLOCK_BYTES;
        part = block_size(reader, index) - skipped;
        part = part < size - done ? part : size - done;
        if (part == block_size(reader, index))
            r = load_block(reader, index, (char *)data + done, err);
        else if ((r = hold_block(reader, index, err)) == 0)
            memcpy((char *)data + done, reader->block + skipped, part);
    }
    return r;
}

static void free_reader(struct blob_reader *base) {
    struct reader *reader = (struct reader *)base;
    blob_reader_free(reader->inner);
    free(reader->block);
    free(reader);
}

static int open_object(struct blobstore *base, const char *key, struct blob_reader **ret,
                       struct error *err) {
    struct checked *store = (struct checked *)base;
    struct reader *reader = malloc(sizeof(*reader));
    if (!reader)
        return -ENOMEM;
    *reader = (struct reader){{0, read_range, free_reader}, store, .block_index = UINT64_MAX};
    AUTO(blob_reader) struct blob_reader *held = &reader->base;
    snprintf(reader->key, sizeof(reader->key), "%s", key);
    int r = store->inner->open(store->inner, key, &reader->inner, err);
    if (r < 0)
        return r;
    if (!find_size(reader->inner->size, &reader->base.size))
        return discard(store, key, err);
    /* No read would ever check it. */
    if (reader->base.size == 0 && (r = load_block(reader, 0, (char[1]){0}, err)) < 0)
        return r;
    *ret = MOVE(held);
    return 0;
}

/* --- Writing. */

struct writer {
    struct blob_writer base;
    struct blob_writer *inner;
    char key[BLOB_MAX_KEY_BYTES + 1];
    uint64_t size;
    uint64_t written;
    struct checksum_stream sum; /* of the block so far */
};

static int end_block(struct writer *writer, uint64_t index, struct error *err) {
    struct checksum sum =
        bind_sum(checksum_stream_finish(&writer->sum), writer->key, writer->size, index);
    checksum_stream_start(&writer->sum);
    return writer->inner->write(writer->inner, (struct span){&sum, sizeof(sum)}, err);
}

static int write_bytes(struct blob_writer *base, struct span bytes, struct error *err) {
    struct writer *writer = (struct writer *)base;
    if (bytes.size > writer->size - writer->written)
        return error_set(err, -EINVAL, "%s is longer than announced", writer->key);
    int r = 0;
    for (size_t done = 0; done < bytes.size && r == 0;) {
        size_t room = BLOB_BLOCK_BYTES - writer->written % BLOB_BLOCK_BYTES;
        struct span part = {(const char *)bytes.data + done,
                            room < bytes.size - done ? room : bytes.size - done};
        checksum_stream_add(&writer->sum, part);
        r = writer->inner->write(writer->inner, part, err);
        done += part.size;
        writer->written += part.size;
        if (r == 0 && part.size == room)
            r = end_block(writer, writer->written / BLOB_BLOCK_BYTES - 1, err);
    }
    return r;
}

static int commit(struct blob_writer *base, struct error *err) {
    struct writer *writer = (struct writer *)base;
    if (writer->written != writer->size)
        return error_set(err, -EINVAL, "%s is shorter than announced", writer->key);
    return end_block(writer, writer->size / BLOB_BLOCK_BYTES, err)
               ?: writer->inner->commit(writer->inner, err);
}

static void free_writer(struct blob_writer *base) {
    blob_writer_free(((struct writer *)base)->inner);
    free(base);
}

static int create(struct blobstore *base, const char *key, uint64_t size, struct blob_writer **ret,
                  struct error *err) {
    struct blobstore *inner = ((struct checked *)base)->inner;
    if (size > BLOB_MAX_BYTES)
        return error_set(err, -ENOSPC, "an object holds 4 TiB at most");
    struct writer *writer = aligned_alloc(alignof(struct writer), sizeof(*writer));
    if (!writer)
        return -ENOMEM;
    *writer = (struct writer){{write_bytes, commit, free_writer}, .size = size};
    AUTO(blob_writer) struct blob_writer *held = &writer->base;
    snprintf(writer->key, sizeof(writer->key), "%s", key);
    checksum_stream_start(&writer->sum);
    int r = inner->create(inner, key, outer_size_of(size), &writer->inner, err);
    if (r < 0 ||
        (r = writer->inner->write(writer->inner, (struct span){header, sizeof(header)}, err)) < 0)
        return r;
    *ret = MOVE(held);
    return 0;
}

static int remove_object(struct blobstore *base, const char *key, struct error *err) {
    struct blobstore *inner = ((struct checked *)base)->inner;
    return inner->remove(inner, key, err);
}

static int list(struct blobstore *base, const char *directory, const char *after,
                blob_visitor *visit, void *context, struct error *err) {
    struct blobstore *inner = ((struct checked *)base)->inner;
    return inner->list(inner, directory, after, visit, context, err);
}

static void free_store(struct blobstore *base) {
    blobstore_free(((struct checked *)base)->inner);
    free(base);
}

struct blobstore *checked_blobstore_new(struct blobstore *inner, struct blob_counters *counters) {
    struct checked *store = malloc(sizeof(*store));
    if (!store) {
        blobstore_free(inner);
        return NULL;
    }
    *store = (struct checked){
        {touch, open_object, create, remove_object, list, free_store, inner->parallelism},
        inner,
        counters};
    return &store->base;
}
