#include "libs/build_supervisor/build_dir.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <time.h>

#include "libs/base/file.h"
#include "libs/base/text.h"
#include "libs/build_log/session.h"

enum {
    /* The build itself may have outlived its `kiln build`. */
    QUIET_SECONDS = 60,
    /* What could not be stored for so long is given up. */
    KEEP_SECONDS = 7 * 24 * 3600,
};

void session_cleanup(struct session *session) {
    fd_cleanup(&session->log_fd);
}

static int open_log(struct session *session, int flags) {
    char path[PATH_MAX];
    int r = path_format(path, "%s/" BUILD_LOG_FILE, session->dir);
    session->log_fd = r < 0 ? -1 : open(path, O_RDONLY | O_CLOEXEC | flags, 0600);
    return r
               ?: session->log_fd < 0 || flock(session->log_fd, LOCK_EX | LOCK_NB) < 0
                  ? negative_errno()
                  : 0;
}

int session_create(const char *kiln_dir, bool is_profiled, const struct buffer *records,
                   struct session *ret, struct error *err) {
    char profiles[PATH_MAX];
    ret->log_fd = -1;
    int r = path_format(ret->dir, "%s/" BUILDS_DIR, kiln_dir) ?: directory_create(AT_FDCWD, ret->dir, 0700)
                ?: path_format(ret->dir, "%s/" BUILDS_DIR "/XXXXXX", kiln_dir)
                ?: mkdtemp(ret->dir) ? 0 : negative_errno();
    if (r == 0 && (r = open_log(ret, O_CREAT) ?: build_log_append(ret->dir, records)
                       ?: path_format(profiles, "%s/" BUILD_PROFILES_DIR, ret->dir)
                       ?: is_profiled ? directory_create(AT_FDCWD, profiles, 0700) : 0) < 0)
        directory_remove(ret->dir);
    return r < 0 ? error_wrap(err, r, "cannot write to KILN_DIR (%s)", kiln_dir) : 0;
}

struct listing {
    const char *dir;
    struct arena arena;
    struct import_order order;
};

static void listing_cleanup(struct listing *listing) {
    arena_cleanup(&listing->arena);
    import_order_cleanup(&listing->order);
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
    return kept ? vector_add(&listing->order.files, kept, .command_id = id) : -ENOMEM;
}

int session_store(const struct options *options, const struct session *session,
                  TRACE(ImportResponse) **ret, struct error *err) {
    char log[PATH_MAX], profiles[PATH_MAX];
    AUTO(listing) struct listing listing = {.dir = session->dir};
    int r = path_format(log, "%s/" BUILD_LOG_FILE, session->dir)
                ?: path_format(profiles, "%s/" BUILD_PROFILES_DIR, session->dir)
                ?: vector_add(&listing.order.files, .path = log)
                ?: directory_visit(AT_FDCWD, profiles, add_profile, &listing);
    if ((r == 0 || r == -ENOENT) && (r = import_recordings(options, &listing.order, ret, err)) == 0)
        directory_remove(session->dir);
    return r;
}

struct search {
    const struct options *options;
    char dir[PATH_MAX];
};

static int store_if_abandoned(void *context, int dir_fd, const char *name, int type) {
    const struct search *search = context;
    AUTO(session) struct session session = {.log_fd = -1};
    struct stat status;
    if (type != DT_DIR || path_format(session.dir, "%s/%s", search->dir, name) < 0)
        return 0;
    /* Its maker locks a log a moment after making it. */
    bool has_log = fstatat(dir_fd, name, &status, 0) == 0 &&
                   time(NULL) - status.st_mtime >= QUIET_SECONDS && open_log(&session, 0) == 0 &&
                   fstat(session.log_fd, &status) == 0;
    time_t age = has_log ? time(NULL) - status.st_mtime : 0;
    if (age < QUIET_SECONDS || status.st_nlink == 0)
        return 0;
    AUTO(rpc_message) TRACE(ImportResponse) *result = NULL;
    int r = session_store(search->options, &session, &result, NULL);
    if (r == 0)
        fprintf(stderr, "kiln: stored an earlier build as run %s\n", result->run->id);
    else if (r == -EINVAL || age > KEEP_SECONDS)
        directory_remove(session.dir);
    /* A service that does not answer is not waited for again with each of them. */
    return r == -EAGAIN || r == -ETIMEDOUT ? r : 0;
}

void session_store_abandoned(const struct options *options, const char *kiln_dir) {
    struct search search = {.options = options};
    if (path_format(search.dir, "%s/" BUILDS_DIR, kiln_dir) == 0)
        directory_visit(AT_FDCWD, search.dir, store_if_abandoned, &search);
}
