#include "services/cache/store_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "libs/base/cleanup.h"
#include "libs/base/error.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/common/layout.h"

int store_files_stage(int dir_fd, struct staged_file *file) {
    int r = staged_file_open(file, dir_fd, STAGING_DIR, 0600);
    if (r == -ENOENT && (r = directory_create(dir_fd, STAGING_DIR, 0700)) >= 0)
        r = staged_file_open(file, dir_fd, STAGING_DIR, 0600);
    return r;
}

int store_files_commit(struct staged_file *file, const char *path) {
    int r = staged_file_commit(file, path);
    if (r != -ENOENT)
        return r;
    char directory[PATH_MAX];
    path_format(directory, "%.*s", (int)(path_basename(path) - path), path);
    r = directory_create(file->dir_fd, directory, 0700);
    return r < 0 ? r : staged_file_commit(file, path);
}

int store_files_write(int dir_fd, const char *path, struct span bytes) {
    AUTO(staged_file) struct staged_file file = {0};
    int r = store_files_stage(dir_fd, &file);
    if (r >= 0)
        r = fd_write_all(file.fd, bytes);
    return r < 0 ? r : store_files_commit(&file, path);
}

struct sweep {
    bool remove;
    struct usage *usage;
};

static int sweep_entry(void *context, int dir_fd, const char *name, int type) {
    const struct sweep *sweep = context;
    if (type == DT_DIR)
        return store_files_sweep(dir_fd, name, sweep->remove, sweep->usage);
    struct stat status;
    if (fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        (sweep->remove && unlinkat(dir_fd, name, 0) < 0))
        return errno == ENOENT ? 0 : negative_errno();
    sweep->usage->file_count++;
    sweep->usage->bytes += (uint64_t)status.st_size;
    return 0;
}

int store_files_sweep(int dir_fd, const char *area, bool remove, struct usage *usage) {
    int r = directory_visit(dir_fd, area, sweep_entry, &(struct sweep){remove, usage});
    return r == -ENOENT ? 0 : r;
}
