#include "libs/blobstore/tiered.h"

#include <stdio.h>

#include "libs/base/checksum.h"
#include "libs/base/lock.h"

struct presence {
    struct checksum key;
    int64_t expiry_ns;
};

struct tiered {
    struct blobstore base;
    struct tiered_blobstore_options options;
    pthread_mutex_t mutex;
    struct presence presences[1 << 16]; /* of objects in `slow`, by their keys' checksums */
};

static struct presence *slot_of(struct tiered *store, struct checksum key) {
    return &store->presences[key.bytes[0] << 8 | key.bytes[1]];
}

static void note_presence(struct tiered *store, const char *key, bool is_there) {
    struct presence presence = {checksum_of(span_of_text(key)), 0};
    if (is_there)
        presence.expiry_ns = clock_monotonic_ns() + store->options.trust_seconds * NS_PER_SECOND;
    HOLD(&store->mutex);
    *slot_of(store, presence.key) = presence;
}

static bool was_just_seen(struct tiered *store, const char *key) {
    struct checksum sum = checksum_of(span_of_text(key));
    HOLD(&store->mutex);
    const struct presence *presence = slot_of(store, sum);
    return checksum_equal(presence->key, sum) && clock_monotonic_ns() < presence->expiry_ns;
}

static int touch(struct blobstore *base, const char *key, uint64_t *ret_size, struct error *err) {
    struct tiered *store = (struct tiered *)base;
    struct blobstore *fast = store->options.fast;
    struct blobstore *slow = store->options.slow;
    if (fast->touch(fast, key, ret_size, NULL) == 0 && was_just_seen(store, key))
        return 0;
    int r = slow->touch(slow, key, ret_size, err);
    note_presence(store, key, r == 0);
    return r;
}

static int remove_object(struct blobstore *base, const char *key, struct error *err) {
    const struct tiered_blobstore_options *options = &((struct tiered *)base)->options;
    options->fast->remove(options->fast, key, NULL);
    return options->slow->remove(options->slow, key, err);
}

static int list(struct blobstore *base, const char *directory, const char *after,
                blob_visitor *visit, void *context, struct error *err) {
    struct blobstore *slow = ((struct tiered *)base)->options.slow;
    return slow->list(slow, directory, after, visit, context, err);
}

/* Passes bytes on to the copy in `fast`, and gives that up if it fails. */
static void add_to_copy(struct blob_writer **copy, struct span bytes) {
    if (*copy && (*copy)->write(*copy, bytes, NULL) < 0)
        blob_writer_free(MOVE(*copy));
}

/* --- Reading. */

struct reader {
    struct blob_reader base;
    struct tiered *store;
    char key[BLOB_MAX_KEY_BYTES + 1];
    struct blob_reader *inner;
    bool is_fast;
    struct blob_writer *copy; /* for as long as the reads go from the start, in order */
    uint64_t copied;
};

static int open_slow(struct reader *reader, struct error *err) {
    const struct tiered_blobstore_options *options = &reader->store->options;
    counter_add(&options->counters->tier_miss_count, 1);
    AUTO(blob_reader) struct blob_reader *slow = NULL;
    int r = options->slow->open(options->slow, reader->key, &slow, err);
    note_presence(reader->store, reader->key, r == 0);
    if (r < 0)
        return r;
    blob_reader_free(reader->inner);
    reader->inner = MOVE(slow);
    reader->is_fast = false;
    options->fast->create(options->fast, reader->key, reader->inner->size, &reader->copy, NULL);
    return 0;
}

static int read_range(struct blob_reader *base, uint64_t offset, void *data, size_t size,
                      struct error *err) {
    struct reader *reader = (struct reader *)base;
    if (reader->is_fast && reader->inner->read(reader->inner, offset, data, size, NULL) == 0)
        return 0;
    int r = reader->is_fast ? open_slow(reader, err) : 0;
    if (r < 0 || (r = reader->inner->read(reader->inner, offset, data, size, err)) < 0)
        return r;
    if (offset != reader->copied)
        blob_writer_free(MOVE(reader->copy));
    add_to_copy(&reader->copy, (struct span){data, size});
    reader->copied += size;
    if (reader->copy && reader->copied == reader->inner->size) {
        reader->copy->commit(reader->copy, NULL);
        blob_writer_free(MOVE(reader->copy));
    }
    return 0;
}

static void free_reader(struct blob_reader *base) {
    struct reader *reader = (struct reader *)base;
    blob_writer_free(reader->copy);
    blob_reader_free(reader->inner);
    free(reader);
}

static int open_object(struct blobstore *base, const char *key, struct blob_reader **ret,
                       struct error *err) {
    struct tiered *store = (struct tiered *)base;
    struct blobstore *fast = store->options.fast;
    struct reader *reader = malloc(sizeof(*reader));
    if (!reader)
        return -ENOMEM;
    *reader = (struct reader){{0, read_range, free_reader}, .store = store};
    AUTO(blob_reader) struct blob_reader *held = &reader->base;
    snprintf(reader->key, sizeof(reader->key), "%s", key);
    reader->is_fast = fast->open(fast, key, &reader->inner, NULL) == 0;
    counter_add(&store->options.counters->tier_hit_count, reader->is_fast);
    int r = reader->is_fast ? 0 : open_slow(reader, err);
    if (r < 0)
        return r;
    reader->base.size = reader->inner->size;
    *ret = MOVE(held);
    return 0;
}

/* --- Writing. */

struct writer {
    struct blob_writer base;
    struct tiered *store;
    char key[BLOB_MAX_KEY_BYTES + 1];
    struct blob_writer *slow;
    struct blob_writer *copy;
};

static int write_bytes(struct blob_writer *base, struct span bytes, struct error *err) {
    struct writer *writer = (struct writer *)base;
    add_to_copy(&writer->copy, bytes);
    return writer->slow->write(writer->slow, bytes, err);
}

static int commit(struct blob_writer *base, struct error *err) {
    struct writer *writer = (struct writer *)base;
    int r = writer->slow->commit(writer->slow, err);
    note_presence(writer->store, writer->key, r == 0);
    if (r == 0 && writer->copy)
        writer->copy->commit(writer->copy, NULL);
    return r;
}

static void free_writer(struct blob_writer *base) {
    struct writer *writer = (struct writer *)base;
    blob_writer_free(writer->slow);
    blob_writer_free(writer->copy);
    free(writer);
}

static int create(struct blobstore *base, const char *key, uint64_t size, struct blob_writer **ret,
                  struct error *err) {
    struct tiered *store = (struct tiered *)base;
    const struct tiered_blobstore_options *options = &store->options;
    struct writer *writer = malloc(sizeof(*writer));
    if (!writer)
        return -ENOMEM;
    *writer = (struct writer){{write_bytes, commit, free_writer}, .store = store};
    AUTO(blob_writer) struct blob_writer *held = &writer->base;
    snprintf(writer->key, sizeof(writer->key), "%s", key);
    int r = options->slow->create(options->slow, key, size, &writer->slow, err);
    if (r < 0)
        return r;
    options->fast->create(options->fast, key, size, &writer->copy, NULL);
    *ret = MOVE(held);
    return 0;
}

static void free_store(struct blobstore *base) {
    free(base);
}

struct blobstore *tiered_blobstore_new(const struct tiered_blobstore_options *options) {
    struct tiered *store = calloc(1, sizeof(*store));
    if (!store)
        return NULL;
    store->base = (struct blobstore){
        touch, open_object, create, remove_object, list, free_store, options->slow->parallelism};
    store->options = *options;
    pthread_mutex_init(&store->mutex, NULL);
    return &store->base;
}
