#include "services/heap/storage/orphaned_jobs.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>

#include "libs/base/file.h"
#include "libs/base/log.h"
#include "libs/base/mapping.h"
#include "libs/heap_ledger/session.h"
#include "services/heap/storage/archive.h"
#include "services/heap/storage/sessions.h"

enum {
    /* A job that still has its directory mounted could not use it once it is removed. */
    MAX_UNUSED_SECONDS = 7 * 24 * 3600,
};

static int lock_heap_dir(const char *kiln_dir, int how) {
    char path[PATH_MAX];
    int r = path_format(path, "%s/heap", kiln_dir);
    if (r < 0 || (r = directory_create(AT_FDCWD, path, 0700)) < 0)
        return r;
    AUTO(fd) int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 || flock(fd, how) < 0 ? negative_errno() : MOVE_FD(fd);
}

int job_dir_lock(const char *kiln_dir) {
    return lock_heap_dir(kiln_dir, LOCK_EX);
}

static int export_profile(struct profiles *from, const char *id, const char *scratch_dir,
                          struct mapping *ret, struct error *err) {
    AUTO(fd) int fd = file_create_nameless(scratch_dir);
    if (fd < 0)
        return fd;
    AUTO(profile) struct profile profile = {0};
    int r = profiles_open(from, id, true, &profile, err);
    if (r < 0)
        return r;
    r = archive_write(from, &profile, fd_sink, &fd, err);
    if (r < 0)
        return r;
    return mapping_of_fd(fd, ret);
}

static int move_profile(struct profiles *from, const char *id, struct collector *to,
                        struct error *err) {
    AUTO(mapping) struct mapping archive = {0};
    int r = export_profile(from, id, to->profiles->stores.dir, &archive, err);
    if (r < 0)
        return error_wrap(err, r, "profile %s", id);
    AUTO(profile) struct profile copy = {0};
    r = collector_import(to, archive.bytes, &copy, err);
    if (r < 0)
        return error_wrap(err, r, "profile %s", id);
    return catalog_remove(from->catalog, id, err);
}

static int add_id(void *ids, const struct catalog_entry *entry, struct error *err) {
    return time_id_list_add(ids, entry->id.text);
}

static int adopt(struct collector *to, const char *kiln_dir, struct error *err) {
    struct profiles_options options = {.stores.dir = kiln_dir,
                                       .debug_dirs = to->profiles->options->debug_dirs};
    AUTO(profiles) struct profiles from = {0};
    int r = profiles_init(&from, &options, err);
    if (r < 0)
        return r;
    bool has_live_session =
        collector_poll(&(struct collector){&from, .lock = PTHREAD_MUTEX_INITIALIZER});
    if (has_live_session)
        return 0;
    AUTO(vector) time_id_list ids = {0};
    r = catalog_list(from.catalog, "", add_id, &ids, err);
    if (r < 0)
        return r;

    /* One that fails does not hold up the others. */
    int first_failure = 0;
    VECTOR_EACH (id, &ids) {
        if (to->is_stopping)
            return first_failure ?: -EAGAIN;
        r = move_profile(&from, id->text, to, first_failure ? NULL : err);
        if (first_failure == 0)
            first_failure = r;
    }
    if (first_failure < 0)
        return first_failure;
    directory_remove(from.stores.dir);
    return 0;
}

struct search {
    struct collector *collector;
    const char *dir;
};

static int visit_job(void *context, int dir_fd, const char *name, int type) {
    const struct search *search = context;
    char job[PATH_MAX], sessions[PATH_MAX];
    if (type != DT_DIR || path_format(job, "%s/%s", search->dir, name) < 0 ||
        path_format(sessions, "%s/" HEAP_SESSIONS_DIR, job) < 0)
        return 0;
    AUTO(fd) int lock_fd = lock_heap_dir(job, LOCK_EX | LOCK_NB);
    AUTO(vector) time_id_list ids = {0};
    struct stat status;
    if (lock_fd < 0 || fstat(lock_fd, &status) < 0 || sessions_list(sessions, &ids) < 0)
        return 0;
    struct error err = {0};
    int r = 0;
    if (ids.count > 0 || faccessat(lock_fd, "v1", F_OK, 0) == 0)
        r = adopt(search->collector, job, &err);
    else if (time(NULL) - status.st_mtime > MAX_UNUSED_SECONDS)
        directory_remove(job);
    if (r < 0)
        log_warning("adopt %s: %s", job, error_text(&err, r));
    return search->collector->is_stopping ? -ECANCELED : 0;
}

void orphaned_jobs_adopt(struct collector *collector, const char *dir) {
    int r = directory_visit(AT_FDCWD, dir, visit_job, &(struct search){collector, dir});
    if (r < 0 && r != -ECANCELED)
        log_warning("--adopt %s: %s", dir, strerror(-r));
}
