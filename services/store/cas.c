#include "services/store/cas.h"

static bool is_absence(int result) {
    return result == -ENOENT || result == -EBADMSG;
}

static int explain(int result, const struct blob_id *id, struct error *err) {
    if (!is_absence(result))
        return result;
    return error_set(err, -ENOENT, "the blob %s %s", blob_name_of(id).text,
                     result == -ENOENT ? "is not in the store"
                                       : "was damaged, and has been removed");
}

int cas_has(const struct instance *instance, const struct blob_id *id, struct error *err) {
    if (blob_id_is_empty(id))
        return true;
    struct blobstore *blobs = instance->store->blobs;
    uint64_t size = 0;
    struct error own;
    own.message[0] = '\0';
    int r = blobs->touch(blobs, instance_key(instance, BLOBS_AREA, id).text, &size, &own);
    if (r < 0 && !is_absence(r))
        return error_set(err, r, "%s", own.message);
    return r == 0 && size == id->size;
}

struct search {
    const struct instance *instance;
    struct sought_blob *blobs;
};

static int find_one(void *context, size_t index, struct error *err) {
    const struct search *search = context;
    const struct caller *caller = &search->instance->caller;
    int r = caller->check(caller->context, err)
                ?: cas_has(search->instance, &search->blobs[index].id, err);
    search->blobs[index].is_there = r > 0;
    return r;
}

int cas_find(const struct instance *instance, struct sought_blob *blobs, size_t count,
             struct error *err) {
    return blobstore_parallel_for(instance->store->blobs, count, find_one,
                                  &(struct search){instance, blobs}, err);
}

static int read_nothing(struct blob_reader *reader, uint64_t offset, void *data, size_t size,
                        struct error *err) {
    return 0;
}

static void keep(struct blob_reader *reader) {}

int cas_open(const struct instance *instance, const struct blob_id *id, struct blob_reader **ret,
             struct error *err) {
    static struct blob_reader empty = {0, read_nothing, keep};
    if (blob_id_is_empty(id)) {
        *ret = &empty;
        return 0;
    }
    struct blobstore *blobs = instance->store->blobs;
    AUTO(blob_reader) struct blob_reader *reader = NULL;
    struct blob_key key = instance_key(instance, BLOBS_AREA, id);
    int r = blobs->open(blobs, key.text, &reader, err);
    if (r == 0 && reader->size != id->size) {
        counter_add(&instance->store->blob_counters.damaged_count, 1);
        r = blobs->remove(blobs, key.text, err) ?: -EBADMSG;
    }
    if (r == 0)
        *ret = MOVE(reader);
    return explain(r, id, err);
}

int cas_read(const struct instance *instance, const struct blob_id *id, uint64_t offset,
             uint64_t end, span_sink *sink, void *context, struct error *err) {
    struct store_counters *counters = &instance->store->counters;
    AUTO(blob_reader) struct blob_reader *reader = NULL;
    int r = cas_open(instance, id, &reader, err);
    counter_add(r == -ENOENT ? &counters->blob_miss_count : &counters->blob_hit_count,
                r == 0 || r == -ENOENT);
    if (!reader)
        return r;
    /* The piece, and the sink's copy of it. */
    size_t room = end - offset < BLOB_BLOCK_BYTES ? end - offset : BLOB_BLOCK_BYTES;
    AUTO(claim) struct claim claim = {.quota = instance->quota};
    AUTO(memory) void *piece = claim_add(&claim, 2 * room) < 0 ? NULL : malloc(room + 1);
    if (!piece)
        return -ENOBUFS;
    for (size_t size; offset < end; offset += size) {
        size = BLOB_BLOCK_BYTES - offset % BLOB_BLOCK_BYTES;
        size = size < end - offset ? size : end - offset;
        if ((r = reader->read(reader, offset, piece, size, err)) < 0)
            return explain(r, id, err);
        counter_add(&counters->read_bytes, size);
        if ((r = sink(context, (struct span){piece, size})) < 0)
            return r;
    }
    return 0;
}

static int write_plain(void *context, struct span bytes) {
    struct cas_writer *writer = context;
    return writer->blob->write(writer->blob, bytes, writer->err);
}

int cas_writer_begin(struct cas_writer *writer, const struct instance *instance,
                     const struct blob_id *id, struct error *err) {
    *writer = (struct cas_writer){instance->store, .claim = {.quota = instance->quota}};
    intake_start(&writer->intake, id, write_plain, writer);
    struct blobstore *blobs = instance->store->blobs;
    return blobs->create(blobs, instance_key(instance, BLOBS_AREA, id).text, id->size,
                         &writer->blob, err);
}

int cas_writer_add(struct cas_writer *writer, struct span bytes, bool is_compressed,
                   struct error *err) {
    writer->err = err;
    int r = intake_add(&writer->intake, bytes, is_compressed, err);
    size_t held = is_compressed ? decompressor_memory_bytes(&writer->intake.decompressor) : 0;
    return r < 0 || held <= writer->claim.bytes
               ? r
               : claim_add(&writer->claim, held - writer->claim.bytes);
}

void cas_writer_pause(struct cas_writer *writer) {
    intake_cleanup(&writer->intake);
    claim_cleanup(&writer->claim);
}

int cas_writer_commit(struct cas_writer *writer, struct error *err) {
    int r = intake_finish(&writer->intake, err);
    if (r < 0 || writer->intake.size == 0 || (r = writer->blob->commit(writer->blob, err)) < 0)
        return r;
    counter_add(&writer->store->counters.blob_write_count, 1);
    counter_add(&writer->store->counters.written_bytes, writer->intake.size);
    return 0;
}

void cas_writer_cleanup(struct cas_writer *writer) {
    cas_writer_pause(writer);
    blob_writer_free(MOVE(writer->blob));
}
