#include "libs/blobstore/disk.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/statvfs.h>
#include <time.h>

#include "libs/base/file.h"
#include "libs/base/staged_file.h"
#include "libs/base/text.h"
#include "libs/blobstore/disk_index.h"

#define OBJECTS "objects"
#define STAGING "staging"

enum {
    /* Of what the store holds, when the disk fills before the limit is reached. */
    FULL_DISK_SHARE = 10,
    /* Whole, aligned writes let the kernel use large pages. */
    WRITE_BYTES = 256 * 1024,
};

struct disk {
    struct blobstore base;
    int dir_fd;
    uint64_t max_bytes;
    bool is_durable;
    uint64_t staged_bytes;
    struct disk_index *index;
    struct blob_counters *counters;
};

struct object_path {
    char text[sizeof(OBJECTS "/") + BLOB_MAX_KEY_BYTES];
};

static struct object_path path_of(const char *key) {
    struct object_path path;
    snprintf(path.text, sizeof(path.text), OBJECTS "/%s", key);
    return path;
}

/* Returns the room that it freed. */
static uint64_t evict_one(struct disk *disk) {
    char key[BLOB_MAX_KEY_BYTES + 1];
    uint64_t bytes = disk_index_take_oldest(disk->index, key);
    if (bytes > 0 && unlinkat(disk->dir_fd, path_of(key).text, 0) == 0) {
        counter_add(&disk->counters->evicted_count, 1);
        counter_add(&disk->counters->evicted_bytes, bytes);
    }
    return bytes;
}

static void keep_within_limit(struct disk *disk) {
    while (disk_index_bytes(disk->index) > disk->max_bytes && evict_one(disk) > 0)
        continue;
}

/* What eviction may free for one object. The rest is a margin, since a file system does not give
 * back quite what the index counts. */
static uint64_t evictable_bytes(struct disk *disk) {
    uint64_t bytes = disk->is_durable ? 0 : disk_index_bytes(disk->index);
    return bytes - bytes / FULL_DISK_SHARE;
}

static bool is_full(int result) {
    return result == -ENOSPC || result == -EDQUOT;
}

/* Returns whether what failed with `result` is worth another try. */
static bool evict_if_full(struct disk *disk, int result) {
    if (disk->is_durable || !is_full(result))
        return false;
    uint64_t wanted = disk_index_bytes(disk->index) / FULL_DISK_SHARE;
    uint64_t freed = 0;
    for (uint64_t bytes = 1; freed <= wanted && bytes > 0; freed += bytes)
        bytes = evict_one(disk);
    return freed > 0;
}

/* `result` is that of the look that gave `status`. */
static int note_use(struct disk *disk, const char *key, int result, const struct stat *status,
                    struct error *err) {
    if (result == -ENOENT) {
        disk_index_forget(disk->index, key);
        return error_set(err, result, "there is no %s", key);
    }
    if (result < 0)
        return error_set(err, -EIO, "read %s: %s", key, strerror(-result));
    if (disk_index_use(disk->index, key, (uint64_t)status->st_size, (uint32_t)time(NULL)))
        utimensat(disk->dir_fd, path_of(key).text, NULL, 0);
    return 0;
}

static int touch(struct blobstore *base, const char *key, uint64_t *ret_size, struct error *err) {
    struct disk *disk = (struct disk *)base;
    struct stat status = {0};
    int r = fstatat(disk->dir_fd, path_of(key).text, &status, 0) < 0 ? negative_errno() : 0;
    *ret_size = (uint64_t)status.st_size;
    return note_use(disk, key, r, &status, err);
}

static int remove_object(struct blobstore *base, const char *key, struct error *err) {
    struct disk *disk = (struct disk *)base;
    disk_index_forget(disk->index, key);
    if (unlinkat(disk->dir_fd, path_of(key).text, 0) < 0 && errno != ENOENT)
        return error_set(err, -EIO, "remove %s: %s", key, strerror(errno));
    return 0;
}

/* --- Reading. */

struct reader {
    struct blob_reader base;
    int fd;
};

static int read_range(struct blob_reader *base, uint64_t offset, void *data, size_t size,
                      struct error *err) {
    int r = fd_read_at(((struct reader *)base)->fd, offset, data, size);
    return r < 0 ? error_wrap(err, r, "read from the disk") : 0;
}

static void free_reader(struct blob_reader *base) {
    fd_cleanup(&((struct reader *)base)->fd);
    free(base);
}

static int open_object(struct blobstore *base, const char *key, struct blob_reader **ret,
                       struct error *err) {
    struct disk *disk = (struct disk *)base;
    AUTO(fd) int fd = file_open_plain(disk->dir_fd, path_of(key).text, 0);
    struct stat status = {0};
    int r = note_use(disk, key, fd < 0 ? fd : fstat(fd, &status) < 0 ? -EIO : 0, &status, err);
    struct reader *reader = r < 0 ? NULL : malloc(sizeof(*reader));
    if (!reader)
        return r < 0 ? r : -ENOMEM;
    *reader = (struct reader){{(uint64_t)status.st_size, read_range, free_reader}, MOVE_FD(fd)};
    *ret = &reader->base;
    return 0;
}

/* --- Writing. */

struct writer {
    struct blob_writer base;
    struct disk *disk;
    char key[BLOB_MAX_KEY_BYTES + 1];
    uint64_t size;
    uint64_t written;
    bool has_evicted;
    struct buffer pending;
    uint64_t staged_bytes;
    struct staged_file file;
};

static int explain(int result, struct error *err) {
    return error_set(err, is_full(result) ? -ENOSPC : -EIO, "write to the store's disk: %s",
                     strerror(-result));
}

static void set_staged_bytes(struct writer *writer, uint64_t bytes) {
    counter_add(&writer->disk->staged_bytes, bytes - writer->staged_bytes);
    writer->staged_bytes = bytes;
}

/* The check in `create` knows neither of a quota, nor of what others have written since. */
static bool make_room(struct writer *writer, int result) {
    struct disk *disk = writer->disk;
    uint64_t missing = writer->size > writer->written ? writer->size - writer->written : 0;
    if (missing > (writer->has_evicted ? disk_index_bytes(disk->index) : evictable_bytes(disk)))
        return false;
    return writer->has_evicted = evict_if_full(disk, result);
}

static int flush(struct writer *writer) {
    struct span bytes = buffer_span(&writer->pending);
    int r;
    while ((r = fd_write_all(writer->file.fd, bytes)) < 0 && make_room(writer, r))
        lseek(writer->file.fd, (off_t)writer->written, SEEK_SET);
    writer->written += MOVE_LEAVING(writer->pending.size, 0);
    return r;
}

static int write_bytes(struct blob_writer *base, struct span bytes, struct error *err) {
    struct writer *writer = (struct writer *)base;
    struct buffer *pending = &writer->pending;
    set_staged_bytes(writer, disk_footprint(writer->written + pending->size + bytes.size));
    if (counter_read(&writer->disk->staged_bytes) > writer->disk->max_bytes)
        return error_set(err, -ENOSPC, "the uploads under way fill the store's size limit");
    int r = 0;
    for (size_t done = 0, part; done < bytes.size && r == 0; done += part) {
        size_t room = WRITE_BYTES - pending->size;
        part = room < bytes.size - done ? room : bytes.size - done;
        buffer_append(pending, (const char *)bytes.data + done, part);
        r = pending->failed ? -ENOMEM : part == room ? flush(writer) : 0;
    }
    return r < 0 ? explain(r, err) : 0;
}

/* Its own directory, and those above it, which may be new as well. */
static int sync_directories(const struct disk *disk, const char *key) {
    struct object_path path = path_of(key);
    for (char *slash; (slash = strrchr(path.text, '/'));) {
        *slash = '\0';
        AUTO(fd) int fd = openat(disk->dir_fd, path.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0 || fsync(fd) < 0)
            return negative_errno();
    }
    return 0;
}

static int commit(struct blob_writer *base, struct error *err) {
    struct writer *writer = (struct writer *)base;
    struct disk *disk = writer->disk;
    int r = flush(writer);
    if (r == 0 && disk->is_durable && fdatasync(writer->file.fd) < 0)
        r = negative_errno();
    if (r < 0)
        return explain(r, err);
    do
        r = staged_file_commit_deep(&writer->file, path_of(writer->key).text);
    while (evict_if_full(disk, r));
    if (r < 0 || (disk->is_durable && (r = sync_directories(disk, writer->key)) < 0))
        return explain(r, err);
    set_staged_bytes(writer, 0);
    disk_index_use(disk->index, writer->key, writer->written, (uint32_t)time(NULL));
    keep_within_limit(disk);
    return 0;
}

static void free_writer(struct blob_writer *base) {
    struct writer *writer = (struct writer *)base;
    buffer_cleanup(&writer->pending);
    staged_file_cleanup(&writer->file);
    set_staged_bytes(writer, 0);
    free(writer);
}

static int check_size(struct disk *disk, uint64_t size, struct error *err) {
    if (disk_footprint(size) > disk->max_bytes)
        return error_set(err, -ENOSPC, "%s is more than the store's size limit of %s",
                         quantity_of_bytes(size).text, quantity_of_bytes(disk->max_bytes).text);
    /* A small one is in memory until its commit, and some file systems tell no sizes. */
    struct statvfs status;
    if (size < WRITE_BYTES || fstatvfs(disk->dir_fd, &status) < 0 || status.f_blocks == 0)
        return 0;
    /* Only root may use the blocks that are free and not available. */
    uint64_t room = (geteuid() == 0 ? status.f_bfree : status.f_bavail) * status.f_frsize +
                    evictable_bytes(disk);
    if (disk_footprint(size) > room)
        return error_set(err, -ENOSPC, "%s is more than the %s that the store's disk can take: %s",
                         quantity_of_bytes(size).text, quantity_of_bytes(room).text,
                         strerror(ENOSPC));
    return 0;
}

static int create(struct blobstore *base, const char *key, uint64_t size, struct blob_writer **ret,
                  struct error *err) {
    struct disk *disk = (struct disk *)base;
    int r = check_size(disk, size, err);
    if (r < 0)
        return r;
    struct writer *writer = malloc(sizeof(*writer));
    if (!writer)
        return -ENOMEM;
    *writer = (struct writer){{write_bytes, commit, free_writer}, .disk = disk, .size = size};
    AUTO(blob_writer) struct blob_writer *held = &writer->base;
    snprintf(writer->key, sizeof(writer->key), "%s", key);
    do
        r = staged_file_open_deep(&writer->file, disk->dir_fd, STAGING);
    while (evict_if_full(disk, r));
    if (r < 0)
        return explain(r, err);
    *ret = MOVE(held);
    return 0;
}

/* --- The store as a whole. */

struct walk {
    struct disk *disk;
    const char *prefix; /* of the keys in this directory */
};

static int add_found(void *context, int dir_fd, const char *name, int type) {
    const struct walk *walk = context;
    char key[BLOB_MAX_KEY_BYTES + 1];
    struct stat status;
    if (snprintf(key, sizeof(key), "%s%s%s", walk->prefix, name, type == DT_DIR ? "/" : "") >=
        (int)sizeof(key))
        return 0;
    if (type == DT_DIR)
        return directory_visit(dir_fd, name, add_found, &(struct walk){walk->disk, key});
    if (type == DT_REG && fstatat(dir_fd, name, &status, 0) == 0)
        disk_index_use(walk->disk->index, key, (uint64_t)status.st_size, (uint32_t)status.st_mtime);
    return 0;
}

struct listing {
    const char *after;
    blob_visitor *visit;
    void *context;
    struct error *err;
};

static int list_found(void *context, int dir_fd, const char *name, int type) {
    const struct listing *listing = context;
    struct stat status;
    if (type != DT_REG || strcmp(name, listing->after) <= 0 ||
        fstatat(dir_fd, name, &status, 0) < 0)
        return 0;
    time_t age = time(NULL) - status.st_mtime;
    struct blob_listing blob = {name, age > 0 ? (uint64_t)age : 0};
    return listing->visit(listing->context, &blob, listing->err);
}

static int list(struct blobstore *base, const char *directory, const char *after,
                blob_visitor *visit, void *context, struct error *err) {
    const struct disk *disk = (struct disk *)base;
    if (faccessat(disk->dir_fd, path_of(directory).text, F_OK, 0) < 0 && errno == ENOENT)
        return 0;
    return directory_visit(disk->dir_fd, path_of(directory).text, list_found,
                           &(struct listing){after, visit, context, err});
}

static int remove_found(void *context, int dir_fd, const char *name, int type) {
    unlinkat(dir_fd, name, 0);
    return 0;
}

static void free_store(struct blobstore *base) {
    struct disk *disk = (struct disk *)base;
    disk_index_free(disk->index);
    fd_cleanup(&disk->dir_fd);
    free(disk);
}

int disk_blobstore_new(const struct disk_blobstore_options *options, struct blobstore **ret,
                       struct error *err) {
    struct disk *disk = malloc(sizeof(*disk));
    if (!disk)
        return -ENOMEM;
    *disk = (struct disk){
        {touch, open_object, create, remove_object, list, free_store, 1},
        .dir_fd = -1,
        .max_bytes = options->max_bytes ?: UINT64_MAX,
        .is_durable = options->is_durable,
        .index = disk_index_new(options->counters),
        .counters = options->counters,
    };
    AUTO(blobstore) struct blobstore *held = &disk->base;
    int r = disk->index ? directory_create(AT_FDCWD, options->dir, 0700) : -ENOMEM;
    if (r >= 0 && (disk->dir_fd = open(options->dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        r = negative_errno();
    if (r < 0 || (r = directory_create(disk->dir_fd, OBJECTS, 0700)) < 0 ||
        (r = directory_visit(disk->dir_fd, OBJECTS, add_found, &(struct walk){disk, ""})) < 0)
        return error_wrap(err, r, "open the store in %s", options->dir);
    /* What a killed process was writing. */
    directory_visit(disk->dir_fd, STAGING, remove_found, NULL);
    disk_index_sort(disk->index);
    keep_within_limit(disk);
    *ret = MOVE(held);
    return 0;
}
