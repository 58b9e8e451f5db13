#include "services/trace/storage/binaries.h"

#include <stdio.h>

#include "libs/base/file.h"

#define FILES_AREA "files"
#define IDS_AREA "ids"

enum {
    RECORD_VERSION = 1,
    INDEX_MEMORY_BYTES = 512 << 20,
    MAX_INDEXERS = 4,
};

struct binaries {
    struct storage *storage;
    struct index_cache *indexes;
};

int binaries_new(struct storage *storage, struct binaries **ret) {
    AUTO(memory) struct binaries *binaries = calloc(1, sizeof(*binaries));
    if (!binaries)
        return -ENOMEM;
    binaries->storage = storage;
    struct index_cache_options options = {
        .dir = storage->stores.dir,
        .store = storage->stores.cache,
        .max_memory_bytes = INDEX_MEMORY_BYTES,
        .max_indexers = MAX_INDEXERS,
        .built_count = &storage->counters.built_index_count,
    };
    int r = index_cache_new(&options, &binaries->indexes);
    if (r < 0)
        return r;
    *ret = MOVE(binaries);
    return 0;
}

void binaries_free(struct binaries *binaries) {
    if (binaries)
        index_cache_free(binaries->indexes);
    free(binaries);
}

void binary_cleanup(struct binary *binary) {
    buffer_cleanup(&binary->files);
    memo_item_free(binary->item);
    *binary = (struct binary){0};
}

static const struct digest *files_of(const struct binary *binary) {
    return (const struct digest *)binary->files.data;
}

static size_t file_count(const struct binary *binary) {
    return binary->files.size / sizeof(struct digest);
}

static int read_file(struct storage *storage, const struct digest *file, span_sink *sink,
                     void *context, struct error *err) {
    struct digest_hex name = digest_to_hex(file);
    int r =
        blobstore_read(storage->files, blob_key_of(FILES_AREA, name.text).text, sink, context, err);
    if (r == -ENOENT || r == -EBADMSG)
        return error_set(err, -ENOENT, "the file %s is not here; upload it", name.text);
    return r;
}

/* --- Indexes. */

struct binary_files {
    struct storage *storage;
    const struct binary *binary;
    struct digest_hex sum; /* of their list */
};

static int read_nth_file(const void *context, size_t index, span_sink *sink, void *sink_context,
                         struct error *err) {
    const struct binary_files *files = context;
    return read_file(files->storage, &files_of(files->binary)[index], sink, sink_context, err);
}

static int locate_index(void *context, struct index_source *ret) {
    const struct binary_files *files = context;
    snprintf(ret->name, sizeof(ret->name), "%s", files->sum.text);
    ret->files = (struct indexer_files){file_count(files->binary), read_nth_file, files};
    return 0;
}

/* Completes a binary that has its files. */
static int attach_index(struct binaries *binaries, struct binary *binary, struct error *err) {
    if (binary->files.failed)
        return -ENOMEM;
    struct digest sum = sha256_of(buffer_span(&binary->files));
    struct binary_files files = {binaries->storage, binary, digest_to_hex(&sum)};
    int r = index_cache_get(binaries->indexes, files.sum.text, locate_index, &files, &binary->item,
                            err);
    if (r < 0)
        return r;
    const struct cached_index *cached = memo_item_value(binary->item);
    binary->index = &cached->index;
    binary->names = cached->names;
    uint32_t code_file = binary->index->facts.code_file;
    binary->sha256 =
        digest_to_hex(&files_of(binary)[code_file < file_count(binary) ? code_file : 0]);
    return 0;
}

/* --- Binaries. */

int binaries_open(struct binaries *binaries, const char *id, struct binary *ret,
                  struct error *err) {
    AUTO(binary) struct binary binary = {0};
    AUTO(buffer) struct buffer record = {0};
    struct error own = {0};
    if (!text_is_hex(id, 2, sizeof(binary.id.text) - 1))
        return error_set(err, -EINVAL,
                         "\"%.80s\" is no build id or SHA-256 in lower-case hexadecimal", id);
    int r = blobstore_read(binaries->storage->binaries, blob_key_of(IDS_AREA, id).text, buffer_sink,
                           &record, &own);
    if (r == 0 && (record.size == 1 || record.size % sizeof(struct digest) != 1 ||
                   record.data[0] != RECORD_VERSION))
        r = -ENOENT;
    if (r == 0) {
        buffer_append(&binary.files, record.data + 1, record.size - 1);
        r = attach_index(binaries, &binary, &own);
    }
    if (r == -ENOENT || r == -EBADMSG)
        return error_set(err, -ENOENT, "the binary %s is not here; add it", id);
    if (r < 0)
        return error_set(err, r, "%s", own.message);
    snprintf(binary.id.text, sizeof(binary.id.text), "%s", id);
    *ret = MOVE_LEAVING(binary, (struct binary){0});
    return 0;
}

static int compare_digests(const void *a, const void *b) {
    return memcmp(a, b, sizeof(struct digest));
}

/* A stripped copy must not take the debug info away that an earlier one brought. */
static int join(struct binaries *binaries, const struct binary *old, struct binary *binary) {
    const struct binary_facts *had = &old->index->facts;
    if (had->code_bytes != binary->index->facts.code_bytes || had->code_bytes == 0)
        return 0;
    AUTO(binary) struct binary both = {.id = old->id};
    AUTO(buffer) struct buffer sorted = {0};
    buffer_append(&both.files, old->files.data, old->files.size);
    buffer_append(&sorted, old->files.data, old->files.size);
    if (sorted.failed)
        return -ENOMEM;
    qsort(sorted.data, file_count(old), sizeof(struct digest), compare_digests);
    for (size_t i = 0; i < file_count(binary); i++)
        if (!bsearch(&files_of(binary)[i], sorted.data, file_count(old), sizeof(struct digest),
                     compare_digests))
            buffer_append(&both.files, &files_of(binary)[i], sizeof(struct digest));
    if (file_count(&both) <= MAX_FILES_OF_BINARY && attach_index(binaries, &both, NULL) == 0) {
        binary_cleanup(binary);
        *binary = MOVE_LEAVING(both, (struct binary){0});
    }
    return 0;
}

int binaries_add(struct binaries *binaries, const struct digest *files, size_t count,
                 const char *kernel_id, struct binary *ret, struct error *err) {
    AUTO(binary) struct binary binary = {0};
    AUTO(binary) struct binary old = {0};
    buffer_append(&binary.files, files, count * sizeof(*files));
    int r = attach_index(binaries, &binary, err);
    if (r < 0)
        return r;
    const struct binary_facts *facts = &binary.index->facts;
    const char *id = *facts->build_id.text                  ? facts->build_id.text
                     : *kernel_id && facts->code_bytes == 0 ? kernel_id
                                                            : binary.sha256.text;
    snprintf(binary.id.text, sizeof(binary.id.text), "%s", id);
    if (binaries_open(binaries, binary.id.text, &old, NULL) == 0 && old.index &&
        (r = join(binaries, &old, &binary)) < 0)
        return r;
    if (!span_equal(buffer_span(&old.files), buffer_span(&binary.files))) {
        AUTO(buffer) struct buffer record = {0};
        buffer_append(&record, &(uint8_t){RECORD_VERSION}, 1);
        r = buffer_sink(&record, buffer_span(&binary.files))
                ?: blobstore_put(binaries->storage->binaries,
                                 blob_key_of(IDS_AREA, binary.id.text).text, buffer_span(&record),
                                 err);
    }
    if (r == 0)
        *ret = MOVE_LEAVING(binary, (struct binary){0});
    return r;
}

int binaries_read_code(struct binaries *binaries, const struct binary *binary, struct mapping *ret,
                       struct error *err) {
    struct digest file;
    digest_from_hex(binary->sha256.text, &file);
    AUTO(fd) int fd = file_create_nameless(binaries->storage->stores.dir);
    int r = fd < 0 ? fd : read_file(binaries->storage, &file, fd_sink, &fd, err);
    if (r < 0 && r != -ENOENT)
        return error_wrap(err, r, "copy the binary to the service's disk");
    return r ?: mapping_of_fd(fd, ret);
}

/* --- Files. */

int binaries_has_file(struct binaries *binaries, const struct digest *file, struct error *err) {
    struct blobstore *store = binaries->storage->files;
    struct error own = {0};
    int r = store->touch(store, blob_key_of(FILES_AREA, digest_to_hex(file).text).text,
                         &(uint64_t){0}, &own);
    return r == 0 ? 1 : r == -ENOENT || r == -EBADMSG ? 0 : error_set(err, r, "%s", own.message);
}

int file_upload_start(struct binaries *binaries, const struct digest *digest, uint64_t size,
                      struct file_upload *ret, struct error *err) {
    struct blobstore *store = binaries->storage->files;
    *ret = (struct file_upload){binaries->storage, *digest, size, .err = err};
    sha256_start(&ret->hash);
    return store->create(store, blob_key_of(FILES_AREA, digest_to_hex(digest).text).text, size,
                         &ret->writer, err);
}

int file_upload_add(void *context, struct span piece) {
    struct file_upload *upload = context;
    sha256_add(&upload->hash, piece);
    return upload->writer->write(upload->writer, piece, upload->err);
}

int file_upload_commit(struct file_upload *upload) {
    struct digest actual = sha256_finish(&upload->hash);
    if (!digest_equal(&actual, &upload->digest))
        return error_set(upload->err, -EINVAL,
                         "the file's SHA-256 is %s, not the one that was announced",
                         digest_to_hex(&actual).text);
    int r = upload->writer->commit(upload->writer, upload->err);
    counter_add(&upload->storage->counters.uploaded_file_count, r == 0);
    counter_add(&upload->storage->counters.uploaded_bytes, r == 0 ? upload->size : 0);
    return r;
}

void file_upload_cleanup(struct file_upload *upload) {
    blob_writer_free(upload->writer);
}
