#include "services/cache/launcher/deliver.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/xattr.h>

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "libs/base/error.h"
#include "libs/base/file.h"
#include "libs/base/staged_file.h"
#include "libs/base/text.h"
#include "services/cache/common/layout.h"

/* One output on its way. */
struct parcel {
    const struct output *output;
    mode_t mode;
    int fd; /* of the stored file */
    struct stat stored;
    /* Nobody else can reach the stored file before this launcher lets go of it. */
    bool is_private;
    bool is_lent_here; /* the output is the stored file already */
};

static int stored_path(const char *kiln_dir, const struct artifact *artifact, char *ret) {
    return path_format(ret, "%s/%s", kiln_dir,
                       stored_path_of(ARTIFACTS_DIR, &artifact->digest).text);
}

/* Tools differ in what they do to links, devices, and files that are read-only or empty, and the
 * run that was stored did not show it. */
static bool can_take_place_of(const struct parcel *parcel, const struct stat *existing) {
    if (!S_ISREG(existing->st_mode))
        return false;
    /* ar would write into it, and so keep its other names and its group. */
    if ((parcel->output->flags & OUTPUT_EDITED) &&
        (existing->st_nlink > 1 || existing->st_gid != getegid()))
        return false;
    if (parcel->output->flags & OUTPUT_IN_PLACE)
        return access(parcel->output->path, W_OK) == 0;
    if (existing->st_uid != geteuid() || !(existing->st_mode & S_IWUSR))
        return false;
    return existing->st_size > 0 ||
           ((existing->st_mode & 07777) == parcel->mode && existing->st_nlink == 1);
}

static enum delivery_outcome prepare(const char *kiln_dir, struct parcel *parcel) {
    const struct artifact *artifact = &parcel->output->artifact;
    struct stat existing;
    bool exists = lstat(parcel->output->path, &existing) == 0;
    if (exists ? !can_take_place_of(parcel, &existing) : errno != ENOENT)
        return DELIVERY_DECLINED;
    if (parcel->output->flags & OUTPUT_DIRECTORY)
        return exists ? DELIVERY_DECLINED : DELIVERY_DONE;

    /* The daemon marks a file as used, off this launcher's time; but not one that is on loan. */
    int flags = O_RDONLY | O_NONBLOCK | O_CLOEXEC;
    char path[PATH_MAX];
    if (stored_path(kiln_dir, artifact, path) < 0 ||
        ((artifact->size >= MIN_LENT_BYTES || (parcel->fd = open(path, flags | O_NOATIME)) < 0) &&
         (parcel->fd = open(path, flags)) < 0))
        return DELIVERY_DAMAGED;
    /* The lock comes before the count of links: all who lend the file hold it. */
    bool locked = artifact->size < MIN_LENT_BYTES || flock(parcel->fd, LOCK_EX | LOCK_NB) == 0;
    if (fstat(parcel->fd, &parcel->stored) < 0 || !artifact_is_in(artifact, parcel->fd))
        return DELIVERY_DAMAGED;
    parcel->is_private = locked && parcel->stored.st_nlink == 1;
    parcel->is_lent_here = exists && file_is_same(&existing, &parcel->stored);
    return DELIVERY_DONE;
}

static int load_stream(const char *kiln_dir, const struct artifact *artifact, struct buffer *text) {
    if (artifact->size == 0)
        return 0;
    char path[PATH_MAX];
    int r = stored_path(kiln_dir, artifact, path);
    if (r >= 0)
        r = file_read(AT_FDCWD, path, artifact->size, text);
    return r < 0 || checksum_equal(checksum_of(buffer_span(text)), artifact->checksum) ? r : -EIO;
}

static int copy_content(const struct parcel *parcel, int fd) {
    int r = fd_copy(parcel->fd, fd);
    if (r >= 0 && !parcel->is_private && !artifact_is_in(&parcel->output->artifact, fd))
        return -EIO;
    return r;
}

static int set_exact_mode(const struct parcel *parcel, int fd) {
    bool exact = parcel->output->flags & OUTPUT_EXACT_MODE;
    return exact && fchmod(fd, parcel->mode) < 0 ? negative_errno() : 0;
}

static int write_in_place(const struct parcel *parcel) {
    int flags = O_RDWR | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC;
    AUTO(fd) int fd = open(parcel->output->path, flags, parcel->output->mode);
    int r = fd < 0 ? negative_errno() : copy_content(parcel, fd) ?: set_exact_mode(parcel, fd);
    return r >= 0 && close(MOVE_FD(fd)) < 0 ? negative_errno() : r;
}

static int write_new_file(const struct parcel *parcel, const char *directory, bool as_reflink) {
    AUTO(staged_file) struct staged_file file;
    int r = staged_file_open(&file, AT_FDCWD, directory, parcel->output->mode);
    if (r >= 0)
        r = as_reflink ? fd_reflink(parcel->fd, file.fd) : copy_content(parcel, file.fd);
    if (r < 0 || (r = set_exact_mode(parcel, file.fd)) < 0)
        return r;
    return staged_file_commit(&file, parcel->output->path);
}

/* A link keeps its owner, group and attributes, where a new file would get its directory's. */
static bool would_look_new(const struct parcel *parcel, const char *directory) {
    struct stat status;
    return parcel->stored.st_uid == geteuid() && parcel->stored.st_gid == getegid() &&
           flistxattr(parcel->fd, NULL, 0) <= 0 && stat(directory, &status) == 0 &&
           status.st_dev == parcel->stored.st_dev && !(status.st_mode & S_ISGID) &&
           getxattr(directory, "system.posix_acl_default", NULL, 0) < 0;
}

static int refresh(const struct parcel *parcel) {
    bool keeps_mode =
        (parcel->stored.st_mode & 07777) == parcel->mode ||
        (parcel->is_lent_here &&
         (parcel->output->flags & (OUTPUT_IN_PLACE | OUTPUT_EXACT_MODE)) == OUTPUT_IN_PLACE);
    if ((!keeps_mode && fchmod(parcel->fd, parcel->mode) < 0) || futimens(parcel->fd, NULL) < 0)
        return negative_errno();
    return 0;
}

static int lend(const char *kiln_dir, const struct parcel *parcel, const char *directory) {
    char path[PATH_MAX];
    int r = stored_path(kiln_dir, &parcel->output->artifact, path);
    if (r < 0 || (r = refresh(parcel)) < 0)
        return r;
    AUTO(staged_file) struct staged_file file;
    r = staged_file_link(&file, AT_FDCWD, directory, path);
    if (r < 0)
        return r;
    /* The daemon may have put another file under that name since it was checked. */
    struct stat linked;
    if (lstat(file.path, &linked) < 0 || !file_is_same(&linked, &parcel->stored))
        return -ESTALE;
    return staged_file_commit(&file, parcel->output->path);
}

static int place(const char *kiln_dir, const struct parcel *parcel, struct delivery *delivery) {
    const struct output *output = parcel->output;
    if (output->flags & OUTPUT_DIRECTORY)
        return mkdir(output->path, output->mode) < 0 && errno != EEXIST ? negative_errno() : 0;
    if (parcel->is_lent_here &&
        (parcel->stored.st_nlink == 2 || (output->flags & OUTPUT_IN_PLACE))) {
        delivery->hard_link_count++;
        return refresh(parcel);
    }
    if (output->flags & OUTPUT_IN_PLACE) {
        delivery->copy_count++;
        return write_in_place(parcel);
    }
    char directory[PATH_MAX];
    path_format(directory, "%.*s", (int)(path_basename(output->path) - output->path), output->path);
    if (parcel->is_private && output->artifact.size >= MIN_LENT_BYTES) {
        if (fd_may_reflink(parcel->fd) && write_new_file(parcel, directory, true) == 0) {
            delivery->reflink_count++;
            return 0;
        }
        if (!(output->flags & OUTPUT_EDITED) && would_look_new(parcel, directory) &&
            lend(kiln_dir, parcel, directory) == 0) {
            delivery->hard_link_count++;
            return 0;
        }
    }
    delivery->copy_count++;
    return write_new_file(parcel, directory, false);
}

static int place_all(const char *kiln_dir, const struct parcel *parcels, size_t count,
                     struct delivery *delivery) {
    for (size_t i = 0; i < count; i++) {
        int r = place(kiln_dir, &parcels[i], delivery);
        if (r >= 0)
            continue;
        /* The tool will probably fail too, and a fresh object would then pass for up to date. */
        while (i-- > 0)
            if (!(parcels[i].output->flags & (OUTPUT_IN_PLACE | OUTPUT_EDITED)))
                unlink(parcels[i].output->path);
        return r;
    }
    return 0;
}

void deliver(const char *kiln_dir, const struct result *result, mode_t umask,
             struct buffer *streams, struct delivery *delivery) {
    int64_t mark = clock_monotonic_ns();
    static struct parcel parcels[MAX_OUTPUTS];
    enum delivery_outcome outcome = DELIVERY_DONE;
    size_t count = 0;
    for (; count < result->output_count && outcome == DELIVERY_DONE; count++) {
        const struct output *output = &result->outputs[count];
        mode_t mode = output->flags & OUTPUT_EXACT_MODE ? output->mode : output->mode & ~umask;
        parcels[count] = (struct parcel){.output = output, .mode = mode, .fd = -1};
        outcome = prepare(kiln_dir, &parcels[count]);
    }
    for (int i = 0; i < STREAM_COUNT && outcome == DELIVERY_DONE; i++)
        if (load_stream(kiln_dir, &result->streams[i], &streams[i]) < 0)
            outcome = DELIVERY_DAMAGED;
    delivery->artifact_lookup_ns = clock_lap_ns(&mark);

    if (outcome == DELIVERY_DONE && place_all(kiln_dir, parcels, count, delivery) < 0)
        outcome = DELIVERY_DECLINED;
    for (size_t i = 0; i < count; i++)
        fd_cleanup(&parcels[i].fd);
    delivery->write_output_ns = clock_lap_ns(&mark);
    delivery->outcome = outcome;
}
