#include "libs/blobstore/s3.h"

#include <inttypes.h>
#include <sys/mman.h>

#include "libs/base/file.h"
#include "libs/base/lock.h"
#include "libs/base/sha256.h"
#include "libs/base/text.h"
#include "libs/blobstore/s3_list.h"
#include "libs/blobstore/s3_multipart.h"
#include "libs/blobstore/s3_renewer.h"

/* As S3 allows in one request. */
#define MAX_COPY_BYTES (UINT64_C(5) << 30)
/* A CI job's client ends soon after its last hit. */
#define LAST_RENEWALS_NS (3 * NS_PER_SECOND)

enum {
    PART_BYTES = 16 << 20,
    MAX_PARTS = 10000, /* as S3 allows */
    /* A reader's first window is small, so that its first bytes come soon. */
    FIRST_WINDOW_BYTES = 2 << 20,
    PARALLELISM = 16,
    MAX_SPARE_SPOOLS = 8,
};

struct s3 {
    struct blobstore base;
    struct s3_blobstore_options options;
    struct s3_client *client;
    struct s3_renewer *renewer;
    /* A spool that is used again has its pages already. */
    pthread_mutex_t mutex;
    size_t spare_count;
    int spare_fds[MAX_SPARE_SPOOLS];
};

static uint64_t part_bytes_of(uint64_t size) {
    return size / MAX_PARTS < PART_BYTES ? PART_BYTES : size / MAX_PARTS + 1;
}

static size_t part_count_of(uint64_t size) {
    return (size + part_bytes_of(size) - 1) / part_bytes_of(size);
}

static int take_spare_spool(struct s3 *s3) {
    HOLD(&s3->mutex);
    return s3->spare_count > 0 ? s3->spare_fds[--s3->spare_count] : -1;
}

static void close_spool(struct s3 *s3, struct s3_spool *spool) {
    AUTO(fd) int fd = MOVE_FD(spool->fd);
    if (!s3->options.spool_dir)
        return;
    HOLD(&s3->mutex);
    if (fd >= 0 && s3->spare_count < MAX_SPARE_SPOOLS && lseek(fd, 0, SEEK_SET) == 0)
        s3->spare_fds[s3->spare_count++] = MOVE_FD(fd);
}

static int open_spool(struct s3 *s3, struct s3_spool *ret, struct error *err) {
    if (!s3->options.spool_dir) {
        *ret = (struct s3_spool){.fd = memfd_create("kiln-spool", MFD_CLOEXEC)};
        return ret->fd < 0 ? error_set(err, -EAGAIN, "spool in memory: %s", strerror(errno)) : 0;
    }
    *ret = (struct s3_spool){.fd = take_spare_spool(s3)};
    if (ret->fd < 0)
        ret->fd = file_create_nameless(s3->options.spool_dir);
    if (ret->fd < 0)
        return error_set(err, -EAGAIN, "spool in %s: %s", s3->options.spool_dir,
                         strerror(-ret->fd));
    return 0;
}

/* --- Keeping what is in use young. */

static bool is_due(const struct s3 *s3, const struct s3_response *found) {
    return s3->options.refresh_seconds && found->age_seconds >= s3->options.refresh_seconds;
}

static int touch(struct blobstore *base, const char *key, uint64_t *ret_size, struct error *err) {
    struct s3 *s3 = (struct s3 *)base;
    AUTO(s3_response) struct s3_response response = {0};
    int r = s3_client_send(s3->client, &(struct s3_request){"HEAD", .key = key}, &response, err);
    *ret_size = response.object_size;
    if (r < 0 || !is_due(s3, &response))
        return r;
    /* A copy in parts would do, but libcurl 7.88 signs its two headers in the wrong order. */
    if (response.object_size > MAX_COPY_BYTES)
        return error_set(err, -ENOENT, "%s is too large to be renewed", key);
    s3_renewer_add(s3->renewer, key);
    return 0;
}

static int remove_object(struct blobstore *base, const char *key, struct error *err) {
    AUTO(s3_response) struct s3_response response = {0};
    struct s3_request request = {"DELETE", .key = key};
    int r = s3_client_send(((struct s3 *)base)->client, &request, &response, err);
    return r == -ENOENT ? 0 : r;
}

static int list(struct blobstore *base, const char *directory, const char *after,
                blob_visitor *visit, void *context, struct error *err) {
    return s3_list(((struct s3 *)base)->client, directory, after, visit, context, err);
}

/* --- Reading, a window at a time. */

struct reader {
    struct blob_reader base;
    struct s3 *s3;
    char key[BLOB_MAX_KEY_BYTES + 1];
    char condition[160]; /* that it is still the same object */
    struct s3_spool window;
    uint64_t window_offset;
};

static int fetch(struct reader *reader, uint64_t offset, uint64_t size,
                 struct s3_response *response, struct error *err) {
    char range[64];
    snprintf(range, sizeof(range), "Range: bytes=%" PRIu64 "-%" PRIu64, offset, offset + size - 1);
    struct s3_request request = {"GET", reader->key, .download = &reader->window,
                                 .headers = {range, *reader->condition ? reader->condition : NULL}};
    int r = s3_client_send(reader->s3->client, &request, response, err);
    /* A server may ignore the range. */
    reader->window_offset = response->status == 206 ? offset : 0;
    reader->window.size = r < 0 ? 0 : reader->window.size;
    return r;
}

static bool window_has(const struct reader *reader, uint64_t offset) {
    return offset >= reader->window_offset && offset - reader->window_offset < reader->window.size;
}

static int read_range(struct blob_reader *base, uint64_t offset, void *data, size_t size,
                      struct error *err) {
    struct reader *reader = (struct reader *)base;
    for (size_t done = 0, part; done < size; done += part) {
        AUTO(s3_response) struct s3_response response = {0};
        uint64_t at = offset + done;
        int r = window_has(reader, at) ? 0 : fetch(reader, at, PART_BYTES, &response, err);
        if (r < 0 || !window_has(reader, at))
            return r < 0 ? r
                         : error_set(err, -EAGAIN, "S3 gave less of %s than it has", reader->key);
        uint64_t rest = reader->window_offset + reader->window.size - at;
        part = rest < size - done ? rest : size - done;
        r = fd_read_at(reader->window.fd, at - reader->window_offset, (char *)data + done, part);
        if (r < 0)
            return error_set(err, -EIO, "read a spool: %s", strerror(-r));
    }
    return 0;
}

static void free_reader(struct blob_reader *base) {
    struct reader *reader = (struct reader *)base;
    close_spool(reader->s3, &reader->window);
    free(reader);
}

static int open_object(struct blobstore *base, const char *key, struct blob_reader **ret,
                       struct error *err) {
    struct s3 *s3 = (struct s3 *)base;
    struct reader *reader = malloc(sizeof(*reader));
    if (!reader)
        return -ENOMEM;
    *reader = (struct reader){{0, read_range, free_reader}, .s3 = s3};
    AUTO(blob_reader) struct blob_reader *held = &reader->base;
    snprintf(reader->key, sizeof(reader->key), "%s", key);
    AUTO(s3_response) struct s3_response response = {0};
    struct error own = {0};
    uint64_t window_bytes = s3->options.is_direct ? PART_BYTES : FIRST_WINDOW_BYTES;
    int r =
        open_spool(s3, &reader->window, &own) ?: fetch(reader, 0, window_bytes, &response, &own);
    if (r == 0 && is_due(s3, &response) && response.object_size <= MAX_COPY_BYTES)
        s3_renewer_add(s3->renewer, key);
    /* An empty object has no range at all. */
    if (r < 0 && response.status != 416)
        return error_set(err, r, "%s", own.message);
    reader->base.size = r < 0                    ? 0
                        : response.status == 206 ? response.object_size
                                                 : reader->window.size;
    /* A renewal may change the ETag, so ask for it only where the content can change too. */
    if (*response.etag && !text_after(key, s3->options.immutable_prefix ?: "/"))
        snprintf(reader->condition, sizeof(reader->condition), "If-Match: %s", response.etag);
    *ret = MOVE(held);
    return 0;
}

/* --- Writing, a part at a time. */

struct writer {
    struct blob_writer base;
    struct s3 *s3;
    char key[BLOB_MAX_KEY_BYTES + 1];
    uint64_t size;
    struct s3_spool part;
    struct sha256 part_hash;
    struct s3_multipart upload;
};

static struct s3_request request_of(struct writer *writer) {
    return (struct s3_request){"PUT", writer->key, .upload = &writer->part,
                               .upload_digest = sha256_finish(&writer->part_hash)};
}

static int send_part(struct writer *writer, struct error *err) {
    struct s3_multipart *upload = &writer->upload;
    int r = upload->part_count > 0
                ? 0
                : s3_multipart_begin(upload, writer->s3->client, writer->key, err);
    if (r == 0 && upload->part_count == part_count_of(writer->size))
        r = error_set(err, -EINVAL, "%s is longer than announced", writer->key);
    if (r == 0)
        r = s3_multipart_send(upload, request_of(writer), err);
    writer->part.size = 0;
    lseek(writer->part.fd, 0, SEEK_SET);
    sha256_start(&writer->part_hash);
    return r;
}

static int write_bytes(struct blob_writer *base, struct span bytes, struct error *err) {
    struct writer *writer = (struct writer *)base;
    uint64_t part_bytes = part_bytes_of(writer->size);
    for (size_t done = 0; done < bytes.size;) {
        int r = writer->part.size == part_bytes ? send_part(writer, err) : 0;
        if (r < 0)
            return r;
        uint64_t room = part_bytes - writer->part.size;
        struct span piece = {(const char *)bytes.data + done,
                             room < bytes.size - done ? room : bytes.size - done};
        if ((r = fd_write_all(writer->part.fd, piece)) < 0)
            return error_set(err, -EAGAIN, "spool on the disk: %s", strerror(-r));
        sha256_add(&writer->part_hash, piece);
        writer->part.size += piece.size;
        done += piece.size;
    }
    return 0;
}

static int commit(struct blob_writer *base, struct error *err) {
    struct writer *writer = (struct writer *)base;
    if (writer->upload.part_count > 0)
        return send_part(writer, err) ?: s3_multipart_complete(&writer->upload, err);
    AUTO(s3_response) struct s3_response response = {0};
    struct s3_request request = request_of(writer);
    return s3_client_send(writer->s3->client, &request, &response, err);
}

static void free_writer(struct blob_writer *base) {
    struct writer *writer = (struct writer *)base;
    s3_multipart_cleanup(&writer->upload);
    close_spool(writer->s3, &writer->part);
    free(writer);
}

static int create(struct blobstore *base, const char *key, uint64_t size, struct blob_writer **ret,
                  struct error *err) {
    struct writer *writer = malloc(sizeof(*writer));
    if (!writer)
        return -ENOMEM;
    *writer = (struct writer){{write_bytes, commit, free_writer}, (struct s3 *)base, .size = size};
    AUTO(blob_writer) struct blob_writer *held = &writer->base;
    snprintf(writer->key, sizeof(writer->key), "%s", key);
    sha256_start(&writer->part_hash);
    int r = open_spool(writer->s3, &writer->part, err);
    if (r == 0)
        *ret = MOVE(held);
    return r;
}

static void free_store(struct blobstore *base) {
    struct s3 *s3 = (struct s3 *)base;
    while (s3->spare_count > 0)
        close(s3->spare_fds[--s3->spare_count]);
    if (s3->renewer && s3->options.is_direct)
        s3_renewer_await(s3->renewer, clock_monotonic_ns() + LAST_RENEWALS_NS);
    s3_renewer_free(s3->renewer);
    s3_client_free(s3->client);
    free(s3);
}

int s3_blobstore_new(const struct s3_blobstore_options *options, struct blobstore **ret,
                     struct error *err) {
    struct s3 *s3 = malloc(sizeof(*s3));
    if (!s3)
        return -ENOMEM;
    *s3 = (struct s3){{touch, open_object, create, remove_object, list, free_store, PARALLELISM},
                      *options,
                      .mutex = PTHREAD_MUTEX_INITIALIZER};
    AUTO(blobstore) struct blobstore *held = &s3->base;
    int r = s3_client_new(options, &s3->client, err)
                ?: s3_renewer_new(s3->client, options->counters, &s3->renewer);
    if (r == 0)
        *ret = MOVE(held);
    return r;
}
