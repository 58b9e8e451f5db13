#include "services/cache/daemon/store/artifact_store.h"

#include <fcntl.h>

#include "libs/base/cleanup.h"
#include "libs/base/error.h"
#include "libs/base/file.h"
#include "libs/base/sha256.h"
#include "services/cache/action/layout.h"
#include "services/cache/daemon/store/cold.h"
#include "services/cache/daemon/store/store_files.h"

int artifact_store_open(int dir_fd, const struct artifact *artifact) {
    return cold_open(dir_fd, stored_path_of(ARTIFACTS_DIR, &artifact->digest).text);
}

int artifact_store_check(int dir_fd, const struct artifact *artifact) {
    AUTO(fd) int fd = artifact_store_open(dir_fd, artifact);
    if (fd < 0)
        return fd;
    return artifact_is_in(artifact, fd) ? 0 : -EBADMSG;
}

bool artifact_store_reuse(int dir_fd, const struct artifact *artifact) {
    store_files_touch(dir_fd, stored_path_of(ARTIFACTS_DIR, &artifact->digest).text);
    AUTO(fd) int fd = artifact_store_open(dir_fd, artifact);
    struct stat status;
    return fd >= 0 && fstat(fd, &status) == 0 && status.st_nlink == 1 &&
           artifact_is_in(artifact, fd);
}

static int put_copy(int dir_fd, int fd, const char *stored) {
    AUTO(staged_file) struct staged_file file = {0};
    int r = store_files_stage(dir_fd, &file);
    if (r < 0)
        return r;
    r = fd_copy(fd, file.fd);
    if (r < 0)
        return r;
    return staged_file_commit_deep(&file, stored);
}

/* Stores a hard link to the output, which leaves it as a hit would. Where that cannot be, or where
 * a reflink is as cheap, it fails. */
static int put_link(int dir_fd, int fd, const char *path, const char *stored) {
    struct stat ours;
    struct stat linked;
    if (fstat(fd, &ours) < 0 || ours.st_nlink != 1 || ours.st_uid != geteuid() ||
        ours.st_size < MIN_LINKED_BYTES || fd_may_reflink(fd))
        return -EXDEV;
    AUTO(staged_file) struct staged_file file = {0};
    int r = staged_file_link_deep(&file, dir_fd, STAGING_DIR, path);
    if (r < 0 || fstatat(dir_fd, file.path, &linked, AT_SYMLINK_NOFOLLOW) < 0 ||
        !file_is_same(&ours, &linked))
        return -ESTALE;
    return staged_file_commit_deep(&file, stored);
}

int artifact_store_put_output(int dir_fd, const struct output *output, bool may_link) {
    AUTO(fd) int fd = file_open_plain(AT_FDCWD, output->path, 0);
    if (fd < 0 || !stamp_is_of(&output->stamp, fd))
        return -ESTALE;
    struct stored_path stored = stored_path_of(ARTIFACTS_DIR, &output->artifact.digest);
    /* Should the stored file differ from what was hashed, it will fail its checksum. */
    if (artifact_store_reuse(dir_fd, &output->artifact) ||
        (may_link && put_link(dir_fd, fd, output->path, stored.text) == 0))
        return 0;
    return put_copy(dir_fd, fd, stored.text);
}

int artifact_store_put_bytes(int dir_fd, struct span bytes, struct artifact *ret) {
    *ret = (struct artifact){0};
    if (bytes.size == 0)
        return 0;
    *ret = (struct artifact){bytes.size, sha256_of(bytes), checksum_of(bytes)};
    if (artifact_store_reuse(dir_fd, ret))
        return 0;
    return store_files_write(dir_fd, stored_path_of(ARTIFACTS_DIR, &ret->digest).text, bytes);
}

int artifact_store_unshare(int dir_fd, const char *path) {
    AUTO(fd) int fd = file_open_plain(AT_FDCWD, path, 0);
    if (fd < 0)
        return fd;
    struct digest digest;
    int64_t size = sha256_of_file(fd, &digest);
    if (size < 0)
        return (int)size;
    struct stored_path stored = stored_path_of(ARTIFACTS_DIR, &digest);
    struct stat ours;
    struct stat theirs;
    if (fstatat(dir_fd, stored.text, &ours, 0) < 0 || fstat(fd, &theirs) < 0 ||
        !file_is_same(&ours, &theirs))
        return 0;
    return put_copy(dir_fd, fd, stored.text);
}
