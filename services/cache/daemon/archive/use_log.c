#include "services/cache/daemon/archive/use_log.h"

#include <fcntl.h>
#include <stddef.h>

#include "libs/base/file.h"
#include "libs/base/lock.h"
#include "services/cache/action/layout.h"

#define OLD_USES_FILE USES_FILE ".old"

static const char header[16] = "KILNUSES\1";

struct use_log use_log_of(int dir_fd) {
    return (struct use_log){dir_fd, PTHREAD_MUTEX_INITIALIZER,
                            .file_mutex = PTHREAD_MUTEX_INITIALIZER};
}

void use_log_cleanup(struct use_log *log) {
    vector_cleanup(&log->pending);
    id_map_cleanup(&log->saved);
}

void use_log_add(struct use_log *log, const struct query *query, const struct entry_use *entry,
                 struct checksum imported_id) {
    struct logged_use use = {*entry, imported_id, .step_id = query_step_id(query)};
    struct cursor outer = cursor_over(query->outer_steps);
    for (size_t i = 0; i < MAX_OUTER_STEPS; i++)
        use.outer_steps[i] = cursor_fixed(&outer, sizeof(use.outer_steps[i]));
    HOLD(&log->mutex);
    if (log->pending.count < MAX_LOGGED_USES)
        (void)vector_push(&log->pending, use);
}

static uint64_t check_of(const struct logged_use *use) {
    return checksum_short((struct span){use, offsetof(struct logged_use, check)});
}

/* Adds it to the set. */
static bool is_new(struct id_map *set, const struct logged_use *use) {
    return id_map_find(set, use->check) == ID_NONE && id_map_set(set, use->check, 0) == 0;
}

static void forget_saved(struct use_log *log) {
    id_map_cleanup(&log->saved);
    log->saved = (struct id_map){0};
}

static bool has_header(int fd) {
    char found[sizeof(header)];
    return fd_read_at(fd, 0, found, sizeof(found)) == 0 &&
           memcmp(found, header, sizeof(header)) == 0;
}

/* Cuts off a use that was written in part. Returns the number of whole ones. */
static int64_t prepare_file(struct use_log *log, int fd) {
    struct stat status;
    if (has_header(fd) && fstat(fd, &status) == 0) {
        size_t count = ((size_t)status.st_size - sizeof(header)) / sizeof(struct logged_use);
        off_t size = (off_t)(sizeof(header) + count * sizeof(struct logged_use));
        return size < status.st_size && ftruncate(fd, size) < 0 ? negative_errno() : (int64_t)count;
    }
    forget_saved(log);
    if (ftruncate(fd, 0) < 0)
        return negative_errno();
    return fd_write_all(fd, (struct span){header, sizeof(header)});
}

static int append_new(struct use_log *log, logged_uses *uses) {
    int r = directory_create(log->dir_fd, CACHE_DIR, 0700);
    if (r < 0)
        return r;
    AUTO(fd)
    int fd = openat(log->dir_fd, USES_FILE, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return negative_errno();
    int64_t old_count = prepare_file(log, fd);
    if (old_count < 0)
        return (int)old_count;
    size_t count = 0;
    VECTOR_EACH (use, uses) {
        use->check = check_of(use);
        if (is_new(&log->saved, use))
            uses->items[count++] = *use;
    }
    r = fd_write_all(fd, (struct span){uses->items, count * sizeof(*uses->items)});
    if (r < 0)
        return r;
    if ((size_t)old_count + count >= MAX_LOGGED_USES)
        renameat(log->dir_fd, USES_FILE, log->dir_fd, OLD_USES_FILE);
    return 0;
}

static logged_uses take_pending(struct use_log *log) {
    HOLD(&log->mutex);
    return MOVE_LEAVING(log->pending, (logged_uses){0});
}

void use_log_save(struct use_log *log) {
    HOLD(&log->file_mutex);
    AUTO(vector) logged_uses uses = take_pending(log);
    if (uses.count > 0 && append_new(log, &uses) < 0)
        forget_saved(log);
}

void use_log_clear(struct use_log *log) {
    HOLD(&log->file_mutex);
    logged_uses dropped = take_pending(log);
    vector_cleanup(&dropped);
    forget_saved(log);
    unlinkat(log->dir_fd, USES_FILE, 0);
    unlinkat(log->dir_fd, OLD_USES_FILE, 0);
}

static int read_file(struct use_log *log, const char *path, struct id_map *seen,
                     logged_uses *uses) {
    AUTO(fd) int fd = file_open_plain(log->dir_fd, path, 0);
    if (fd < 0)
        return fd == -ENOENT ? 0 : fd;
    if (!has_header(fd) || lseek(fd, sizeof(header), SEEK_SET) < 0)
        return 0;
    for (;;) {
        struct logged_use batch[256];
        ssize_t size = fd_read_full(fd, batch, sizeof(batch));
        if (size <= 0)
            return (int)size;
        for (struct logged_use *use = batch; use < batch + (size_t)size / sizeof(*use); use++)
            if (use->check == check_of(use) && is_new(seen, use) && vector_push(uses, *use) < 0)
                return -ENOMEM;
    }
}

int use_log_read(struct use_log *log, logged_uses *ret) {
    use_log_save(log);
    HOLD(&log->file_mutex);
    AUTO(id_map) struct id_map seen = {0};
    int r = read_file(log, OLD_USES_FILE, &seen, ret);
    return r < 0 ? r : read_file(log, USES_FILE, &seen, ret);
}
