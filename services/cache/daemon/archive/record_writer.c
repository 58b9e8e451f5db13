#include "services/cache/daemon/archive/record_writer.h"

#include "libs/base/file.h"

enum {
    PIECE_BYTES = 128 << 10,
};

void record_writer_cleanup(struct record_writer *writer) {
    id_map_cleanup(&writer->written);
}

static uint64_t mark_of(const struct record_name *name) {
    return checksum_short((struct span){name, sizeof(*name)});
}

static bool is_written(const struct record_writer *writer, const struct record_name *name) {
    return id_map_find(&writer->written, mark_of(name)) != ID_NONE;
}

static int put_head(struct record_writer *writer, const struct record_head *head) {
    int r = id_map_set(&writer->written, mark_of(&head->name), 0);
    if (r < 0)
        return r;
    writer->content_bytes += head->size;
    return writer->sink(writer->context, (struct span){head, sizeof(*head)});
}

static int put_record(struct record_writer *writer, enum record_kind kind,
                      const struct record_name *name, struct span bytes) {
    int r = put_head(writer, &(struct record_head){kind, bytes.size, *name});
    if (r < 0)
        return r;
    r = writer->sink(writer->context, bytes);
    return r < 0 ? r : 1;
}

/* A stored file may be a hard link to an output, so it can change even after its check. An import
 * would refuse the whole archive for that. */
static int copy_artifact(struct record_writer *writer, const struct artifact *artifact, int fd) {
    struct checksum_stream checksum;
    checksum_stream_start(&checksum);
    uint8_t storage[PIECE_BYTES];
    for (uint64_t at = 0; at < artifact->size; at += PIECE_BYTES) {
        uint64_t left = artifact->size - at;
        struct span piece = {storage, left < PIECE_BYTES ? left : PIECE_BYTES};
        int r = fd_read_at(fd, at, storage, piece.size);
        if (r < 0)
            return error_wrap(writer->err, r, "read a stored output");
        checksum_stream_add(&checksum, piece);
        r = writer->sink(writer->context, piece);
        if (r < 0)
            return r;
    }
    if (!checksum_equal(checksum_stream_finish(&checksum), artifact->checksum))
        return error_set(writer->err, -EBUSY, "a stored output has just changed; try again");
    return 1;
}

static int put_artifact(struct record_writer *writer, const struct artifact *artifact) {
    struct record_head head = {
        RECORD_ARTIFACT, artifact->size, {artifact->digest, artifact->checksum}};
    if (is_written(writer, &head.name))
        return 1;
    AUTO(fd) int fd = local_store_open_artifact(writer->store, artifact);
    if (fd < 0 || !artifact_is_in(artifact, fd))
        return 0;
    int r = put_head(writer, &head);
    return r < 0 ? r : copy_artifact(writer, artifact, fd);
}

int record_writer_put_entry(struct record_writer *writer, const struct record_name *name,
                            const struct entry *entry, struct span bytes) {
    if (is_written(writer, name))
        return 1;
    struct output outputs[MAX_OUTPUTS];
    struct result result = {0};
    struct cursor in = cursor_over(entry->result);
    result_decode(&in, outputs, &result);
    if (in.failed || bytes.size > MAX_RECORD_BYTES)
        return 0;
    struct artifact artifacts[MAX_ARTIFACTS];
    size_t count = result_list_artifacts(&result, artifacts);
    for (size_t i = 0; i < count; i++) {
        int r = put_artifact(writer, &artifacts[i]);
        if (r <= 0)
            return r;
    }
    writer->entry_count++;
    return put_record(writer, RECORD_ENTRY, name, bytes);
}

int record_writer_put_contents(struct record_writer *writer, const struct record_name *name,
                               struct span bytes) {
    if (is_written(writer, name))
        return 1;
    return bytes.size > MAX_RECORD_BYTES ? 0 : put_record(writer, RECORD_CONTENTS, name, bytes);
}

int record_writer_end(struct record_writer *writer) {
    return put_head(writer, &(struct record_head){.kind = RECORD_END});
}
