#include "libs/build_supervisor/build_dir.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <time.h>

#include "libs/base/arena.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "libs/build_log/session.h"

enum {
    /* The build itself may have outlived its `kiln build`. */
    QUIET_SECONDS = 60,
    /* What could not be stored for so long is given up. */
    KEEP_SECONDS = 7 * 24 * 3600,
};

void build_dir_cleanup(struct build_dir *dir) {
    fd_cleanup(&dir->log_fd);
}

static int open_log(struct build_dir *dir, int flags) {
    char path[PATH_MAX];
    int r = path_format(path, "%s/" BUILD_LOG_FILE, dir->path);
    if (r < 0)
        return r;
    dir->log_fd = open(path, O_RDONLY | O_CLOEXEC | flags, 0600);
    if (dir->log_fd < 0 || flock(dir->log_fd, LOCK_EX | LOCK_NB) < 0)
        return negative_errno();
    return 0;
}

static int make_empty(struct build_dir *dir, const char *kiln_dir) {
    int r = path_format(dir->path, "%s/" BUILDS_DIR, kiln_dir);
    if (r < 0)
        return r;
    r = directory_create(AT_FDCWD, dir->path, 0700);
    if (r < 0)
        return r;
    r = path_format(dir->path, "%s/" BUILDS_DIR "/XXXXXX", kiln_dir);
    if (r < 0)
        return r;
    return mkdtemp(dir->path) ? 0 : negative_errno();
}

static int fill(struct build_dir *dir, bool is_profiled, const struct buffer *records) {
    int r = open_log(dir, O_CREAT);
    if (r < 0)
        return r;
    r = build_log_append(dir->path, records);
    if (r < 0)
        return r;
    char profiles[PATH_MAX];
    r = path_format(profiles, "%s/" BUILD_PROFILES_DIR, dir->path);
    if (r < 0)
        return r;
    return is_profiled ? directory_create(AT_FDCWD, profiles, 0700) : 0;
}

int build_dir_create(struct build_dir *dir, const char *kiln_dir, bool is_profiled,
                     const struct buffer *records, struct error *err) {
    int r = make_empty(dir, kiln_dir);
    if (r == 0) {
        r = fill(dir, is_profiled, records);
        if (r < 0)
            directory_remove(dir->path);
    }
    return r < 0 ? error_wrap(err, r, "cannot write to KILN_DIR (%s)", kiln_dir) : 0;
}

int build_dir_add_file(const struct build_dir *dir, const char *name, struct span content) {
    char path[PATH_MAX];
    int r = path_format(path, "%s/%s", dir->path, name);
    if (r < 0 || content.size == 0)
        return r;
    AUTO(fd) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd < 0 ? negative_errno() : fd_write_all(fd, content);
}

/* --- Storing. */

struct listing {
    const char *dir;
    struct arena arena;
    struct import_batch batch;
};

static void listing_cleanup(struct listing *listing) {
    arena_cleanup(&listing->arena);
    import_batch_cleanup(&listing->batch);
}

static int add_profile(void *context, int dir_fd, const char *name, int type) {
    struct listing *listing = context;
    char path[PATH_MAX], *end;
    uint64_t id = strtoull(name, &end, 16);
    struct stat status;
    if (*end || !id || type != DT_REG || fstatat(dir_fd, name, &status, 0) < 0 ||
        status.st_size == 0 ||
        path_format(path, "%s/" BUILD_PROFILES_DIR "/%s", listing->dir, name) < 0)
        return 0;
    const char *kept = arena_strdup(&listing->arena, path);
    return kept ? vector_add(&listing->batch.files, kept, .command_id = id) : -ENOMEM;
}

int build_dir_store(const struct build_dir *dir, const struct import_options *options,
                    TRACE(ImportResponse) **ret, struct error *err) {
    char log[PATH_MAX], profiles[PATH_MAX];
    if (path_format(log, "%s/" BUILD_LOG_FILE, dir->path) < 0 ||
        path_format(profiles, "%s/" BUILD_PROFILES_DIR, dir->path) < 0)
        return -ENAMETOOLONG;
    AUTO(listing) struct listing listing = {.dir = dir->path};
    if (vector_add(&listing.batch.files, .path = log) < 0)
        return -ENOMEM;
    int r = directory_visit(AT_FDCWD, profiles, add_profile, &listing);
    if (r < 0 && r != -ENOENT)
        return r;
    r = import_recordings(options, &listing.batch, ret, err);
    if (r < 0)
        return r;
    directory_remove(dir->path);
    return 0;
}

/* --- Abandoned builds. */

struct search {
    const struct import_options *options;
    char builds_dir[PATH_MAX];
};

/* Locks the log, and returns the seconds since its last write; or 0 if it is not to be had. */
static time_t claim_log(struct build_dir *dir) {
    struct stat status;
    /* Its maker locks a log a moment after making it. */
    if (stat(dir->path, &status) < 0 || time(NULL) - status.st_mtime < QUIET_SECONDS)
        return 0;
    if (open_log(dir, 0) < 0 || fstat(dir->log_fd, &status) < 0)
        return 0;
    /* Another build has just stored it. */
    if (status.st_nlink == 0)
        return 0;
    return time(NULL) - status.st_mtime;
}

static int store_if_abandoned(void *context, int dir_fd, const char *name, int type) {
    const struct search *search = context;
    AUTO(build_dir) struct build_dir dir = {.log_fd = -1};
    if (type != DT_DIR || path_format(dir.path, "%s/%s", search->builds_dir, name) < 0)
        return 0;
    time_t age = claim_log(&dir);
    if (age < QUIET_SECONDS)
        return 0;
    AUTO(rpc_message) TRACE(ImportResponse) *result = NULL;
    int r = build_dir_store(&dir, search->options, &result, NULL);
    if (r == 0)
        feedback_notice(search->options->feedback, "stored an earlier build as run %s",
                        result->run->id);
    else if (r == -EINVAL || age > KEEP_SECONDS)
        directory_remove(dir.path);
    /* A service that does not answer is not waited for again with each of them. */
    return r == -EAGAIN || r == -ETIMEDOUT ? r : 0;
}

void build_dir_store_abandoned(const char *kiln_dir, const struct import_options *options) {
    struct search search = {.options = options};
    if (path_format(search.builds_dir, "%s/" BUILDS_DIR, kiln_dir) == 0)
        directory_visit(AT_FDCWD, search.builds_dir, store_if_abandoned, &search);
}
