#include "services/cache/daemon/archive/import.h"

#include "libs/base/file.h"
#include "libs/base/sha256.h"
#include "services/cache/daemon/archive/records.h"
#include "services/cache/daemon/remote/remote_entry.h"

enum artifact_state {
    ARTIFACT_STORED,
    ARTIFACT_WITHOUT_ROOM,
};

struct intake {
    struct archives *archives;
    span_source *source;
    void *context;
    struct error *err;
    struct cursor piece;
    struct id_map artifacts; /* an artifact_state for each that has come */
    struct import_summary summary;
};

static void intake_cleanup(struct intake *intake) {
    id_map_cleanup(&intake->artifacts);
}

static int refuse(struct intake *intake, const char *fault) {
    return error_set(intake->err, -EBADMSG, "the archive is damaged: %s", fault);
}

static int fail_to_write(struct intake *intake, int code) {
    return error_wrap(intake->err, code, "write to KILN_DIR");
}

/* --- The stream. */

/* Returns 0 at its end. */
static int await_bytes(struct intake *intake) {
    while (intake->piece.rest.size == 0) {
        int r = intake->source(intake->context, &intake->piece.rest);
        if (r <= 0)
            return r;
    }
    return 1;
}

static int pour(struct intake *intake, uint64_t size, span_sink *sink, void *context) {
    while (size > 0) {
        int r = await_bytes(intake);
        if (r <= 0)
            return r < 0 ? r : refuse(intake, "its records end too soon");
        size_t available = intake->piece.rest.size;
        struct span part = cursor_take(&intake->piece, size < available ? size : available);
        r = sink(context, part);
        if (r < 0)
            return r;
        size -= part.size;
    }
    return 0;
}

/* An archive gets four fifths of the limit at most. Beyond that it would evict its own beginning,
 * and leave entries without their outputs. */
static bool has_room(struct intake *intake, uint64_t bytes) {
    uint64_t limit = intake->archives->max_size_bytes ?: INT64_MAX;
    return bytes <= limit / 5 * 4 - intake->summary.content_bytes &&
           !local_store_why_too_large(intake->archives->store, bytes) &&
           local_store_has_room(intake->archives->store, bytes);
}

/* --- Artifacts. */

struct incoming_artifact {
    struct checksum_stream checksum;
    struct sha256 hash;
    struct intake *intake;
    int fd; /* -1 if it is only verified */
};

static int take_artifact_piece(void *context, struct span piece) {
    struct incoming_artifact *incoming = context;
    checksum_stream_add(&incoming->checksum, piece);
    sha256_add(&incoming->hash, piece);
    int r = incoming->fd < 0 ? 0 : fd_write_all(incoming->fd, piece);
    return r < 0 ? fail_to_write(incoming->intake, r) : 0;
}

static int receive_artifact(struct intake *intake, const struct artifact *artifact, int fd) {
    struct incoming_artifact incoming = {.intake = intake, .fd = fd};
    checksum_stream_start(&incoming.checksum);
    sha256_start(&incoming.hash);
    int r = pour(intake, artifact->size, take_artifact_piece, &incoming);
    if (r < 0)
        return r;
    struct digest digest = sha256_finish(&incoming.hash);
    if (!digest_equal(&digest, &artifact->digest))
        return refuse(intake, "an output does not have its SHA-256");
    if (!checksum_equal(checksum_stream_finish(&incoming.checksum), artifact->checksum))
        return refuse(intake, "an output does not have its checksum");
    return 0;
}

static int store_artifact(struct intake *intake, const struct artifact *artifact) {
    struct local_store *store = intake->archives->store;
    if (local_store_reuse_artifact(store, artifact))
        return receive_artifact(intake, artifact, -1);
    AUTO(staged_file) struct staged_file file = {0};
    int r = local_store_stage_artifact(store, &file);
    if (r < 0)
        return fail_to_write(intake, r);
    r = receive_artifact(intake, artifact, file.fd);
    if (r < 0)
        return r;
    r = local_store_commit_artifact(store, &file, artifact);
    return r < 0 ? fail_to_write(intake, r) : 0;
}

static uint64_t mark_of(const struct artifact *artifact) {
    return checksum_short((struct span){artifact, sizeof(*artifact)});
}

static int take_artifact(struct intake *intake, const struct record_head *head) {
    struct artifact artifact = {head->size, head->name.key, head->name.id};
    bool fits = has_room(intake, artifact.size);
    int r = fits ? store_artifact(intake, &artifact) : receive_artifact(intake, &artifact, -1);
    if (r < 0)
        return r;
    intake->summary.content_bytes += fits ? artifact.size : 0;
    return id_map_set(&intake->artifacts, mark_of(&artifact),
                      fits ? ARTIFACT_STORED : ARTIFACT_WITHOUT_ROOM);
}

/* --- Entries and steps' contents. */

/* Returns 1 if all are stored, or 0 if there was no room for one. */
static int find_artifacts(struct intake *intake, const struct entry *entry) {
    struct output outputs[MAX_OUTPUTS];
    struct result result = {0};
    struct cursor in = cursor_over(entry->result);
    result_decode(&in, outputs, &result);
    if (!cursor_is_done(&in))
        return refuse(intake, "an entry's result is not well-formed");
    struct artifact artifacts[MAX_ARTIFACTS];
    size_t count = result_list_artifacts(&result, artifacts);
    for (size_t i = 0; i < count; i++) {
        uint32_t state = id_map_find(&intake->artifacts, mark_of(&artifacts[i]));
        if (state == ID_NONE)
            return refuse(intake, "it lacks an output that an entry names");
        if (state == ARTIFACT_WITHOUT_ROOM)
            return 0;
    }
    return 1;
}

/* Returns 1 if it is stored, or 0 if its key is retired. */
static int store_item(struct intake *intake, const struct record_head *head, struct span bytes) {
    struct imported_item item = {head->kind, head->name.id, bytes};
    int r = local_store_add_imported(intake->archives->store, &head->name.key, &item);
    if (r < 0)
        return r == -EKEYREVOKED ? 0 : fail_to_write(intake, r);
    intake->summary.content_bytes += bytes.size;
    return 1;
}

static int take_entry(struct intake *intake, const struct record_head *head, struct span bytes) {
    /* Entries have a version of their own, and those of an older one are misses. */
    AUTO(entry) struct entry *entry = remote_entry_decode(&head->name.key, bytes);
    if (!entry) {
        intake->summary.unreadable_count++;
        return 0;
    }
    int r = find_artifacts(intake, entry);
    if (r < 0)
        return r;
    if (r == 0 || !has_room(intake, bytes.size)) {
        intake->summary.no_room_count++;
        return 0;
    }
    r = store_item(intake, head, bytes);
    intake->summary.entry_count += r > 0;
    intake->summary.retired_count += r == 0;
    return r;
}

static int take_record(struct intake *intake, const struct record_head *head) {
    if (head->kind == RECORD_ARTIFACT)
        return take_artifact(intake, head);
    if (head->kind != RECORD_ENTRY && head->kind != RECORD_CONTENTS)
        return refuse(intake, "a record is of no known kind");
    if (head->size > MAX_RECORD_BYTES)
        return refuse(intake, "a record is too large");
    AUTO(buffer) struct buffer bytes = {0};
    int r = pour(intake, head->size, buffer_sink, &bytes);
    if (r < 0)
        return r;
    if (head->kind == RECORD_ENTRY)
        return take_entry(intake, head, buffer_span(&bytes));
    return has_room(intake, bytes.size) ? store_item(intake, head, buffer_span(&bytes)) : 0;
}

static int take_records(struct intake *intake) {
    for (;;) {
        struct record_head head = {0};
        struct buffer bytes = {(uint8_t *)&head, .capacity = sizeof(head), .borrowed = true};
        int r = pour(intake, sizeof(head), buffer_sink, &bytes);
        if (r < 0)
            return r;
        if (head.kind == RECORD_END)
            return 0;
        r = take_record(intake, &head);
        local_store_enforce_limit(intake->archives->store);
        if (r < 0)
            return r;
    }
}

int archive_import(struct archives *archives, span_source *source, void *context,
                   struct import_summary *ret, struct error *err) {
    AUTO(intake) struct intake intake = {archives, source, context, .err = err};
    int r = take_records(&intake);
    if (r < 0)
        return r;
    r = await_bytes(&intake);
    if (r != 0)
        return r < 0 ? r : refuse(&intake, "it goes on after its last record");
    use_log_clear(&archives->uses);
    *ret = intake.summary;
    return 0;
}
