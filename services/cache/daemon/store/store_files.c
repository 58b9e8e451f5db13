#include "services/cache/daemon/store/store_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "libs/base/error.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/action/layout.h"

int store_files_stage(int dir_fd, struct staged_file *file) {
    return staged_file_open_deep(file, dir_fd, STAGING_DIR);
}

int store_files_write(int dir_fd, const char *path, struct span bytes) {
    AUTO(staged_file) struct staged_file file = {0};
    int r = store_files_stage(dir_fd, &file);
    if (r < 0)
        return r;
    r = fd_write_all(file.fd, bytes);
    if (r < 0)
        return r;
    return staged_file_commit_deep(&file, path);
}

int store_files_open(int dir_fd, const char *path) {
    int fd = file_open_plain(dir_fd, path, O_NOATIME);
    return fd == -EPERM ? file_open_plain(dir_fd, path, 0) : fd;
}

void store_files_touch(int dir_fd, const char *path) {
    /* A file with a second link is also an output, which the next command may be reading by now: a
     * new ctime would look like a change. Linking it has set its times. */
    struct stat status;
    if (fstatat(dir_fd, path, &status, AT_SYMLINK_NOFOLLOW) == 0 && status.st_nlink == 1)
        utimensat(dir_fd, path, NULL, AT_SYMLINK_NOFOLLOW);
}

int64_t store_files_last_use_ns(const struct stat *status) {
    int64_t read_ns = timespec_to_ns(status->st_atim);
    int64_t written_ns = timespec_to_ns(status->st_mtim);
    return read_ns > written_ns ? read_ns : written_ns;
}

struct visit {
    int dir_fd;
    const char *directory;
    stored_file_visitor *visit;
    void *context;
};

static int visit_entry(void *context, int dir_fd, const char *name, int type) {
    const struct visit *visit = context;
    char path[PATH_MAX];
    struct stored_file file = {.path = path};
    int r = path_format(path, "%s/%s", visit->directory, name);
    if (r < 0)
        return r;
    if (type == DT_DIR)
        return store_files_visit(visit->dir_fd, path, visit->visit, visit->context);
    if (fstatat(dir_fd, name, &file.status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : negative_errno();
    return visit->visit(visit->context, &file);
}

int store_files_visit(int dir_fd, const char *area, stored_file_visitor *visit, void *context) {
    int r =
        directory_visit(dir_fd, area, visit_entry, &(struct visit){dir_fd, area, visit, context});
    return r == -ENOENT ? 0 : r;
}

void usage_add(struct usage *usage, const struct stored_file *file) {
    usage->file_count++;
    usage->bytes += (uint64_t)file->status.st_size;
}

struct sweep {
    int dir_fd;
    bool remove;
    struct usage *usage;
};

static int sweep_file(void *context, const struct stored_file *file) {
    const struct sweep *sweep = context;
    if (sweep->remove && unlinkat(sweep->dir_fd, file->path, 0) < 0)
        return errno == ENOENT ? 0 : negative_errno();
    usage_add(sweep->usage, file);
    return 0;
}

int store_files_sweep(int dir_fd, const char *area, bool remove, struct usage *usage) {
    return store_files_visit(dir_fd, area, sweep_file, &(struct sweep){dir_fd, remove, usage});
}
