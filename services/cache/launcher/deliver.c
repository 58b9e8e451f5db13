#include "services/cache/launcher/deliver.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "libs/base/error.h"
#include "libs/base/file.h"
#include "libs/base/staged_file.h"
#include "libs/base/text.h"
#include "services/cache/action/layout.h"
#include "services/cache/executor/stream.h"
#include "services/cache/launcher/hard_link.h"
#include "services/cache/launcher/output_lock.h"
#include "services/cache/launcher/spare.h"
#include "services/cache/launcher/staged_output.h"
#include "services/cache/launcher/tree_delivery.h"
#include "services/cache/observer/step_link.h"

enum method {
    BY_COPY,
    BY_SPARE,
    BY_REFLINK,
    BY_HARD_LINK,
};

/* One output on its way. */
struct transfer {
    const struct output *output;
    mode_t mode;
    int stored_fd;
    struct stat stored;
    bool is_linked_already; /* the old output is the stored file */
    bool wants_spare;
    enum method method;
    struct staged_file *file; /* open between steps 1 and 3 */
};

int stored_path(const struct daemon *daemon, const struct artifact *artifact, char *ret) {
    return path_format(ret, "%s/%s", daemon->dir,
                       stored_path_of(ARTIFACTS_DIR, &artifact->digest).text);
}

/* Tools differ in what they do to links, devices, and files that are read-only or empty, and the
 * run that was stored did not show it. */
static bool can_take_place_of(const struct transfer *transfer, const struct stat *existing) {
    if (!S_ISREG(existing->st_mode))
        return false;
    /* ar would write into it, and so keep its other names and its group. */
    if ((transfer->output->flags & OUTPUT_EDITED) &&
        (existing->st_nlink > 1 || existing->st_gid != getegid()))
        return false;
    if (transfer->output->flags & OUTPUT_IN_PLACE)
        return access(transfer->output->path, W_OK) == 0;
    if (existing->st_uid != geteuid() || !(existing->st_mode & S_IWUSR))
        return false;
    return existing->st_size > 0 ||
           ((existing->st_mode & 07777) == transfer->mode && existing->st_nlink == 1);
}

/* If the file's other name is in the store, the store gets a copy of its own. */
static void unshare_from_store(const struct delivery_options *options, const char *path) {
    struct daemon second_connection = *options->daemon;
    AUTO(buffer) struct buffer body = {0};
    AUTO(buffer) struct buffer answer = {0};
    buffer_put_string(&body, path);
    daemon_ask_if_running(&second_connection, FRAME_UNSHARE, buffer_span(&body), &answer);
}

static bool exceeds_file_size_limit(uint64_t bytes) {
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur;
}

/* Looks at the output's place, and opens the stored file. */
static enum delivery_outcome prepare(const struct delivery_options *options,
                                     struct transfer *transfer) {
    const struct output *output = transfer->output;
    if (output->flags & OUTPUT_TREE)
        return DELIVERY_DECLINED;
    step_link_will_change(output->path);
    struct stat existing;
    bool exists = lstat(output->path, &existing) == 0;
    if (exists ? !can_take_place_of(transfer, &existing) : errno != ENOENT)
        return DELIVERY_DECLINED;
    if (exists && options->is_under_fakeroot &&
        (!(output->flags & OUTPUT_IN_PLACE) || (output->flags & OUTPUT_EXACT_MODE)))
        return DELIVERY_DECLINED;
    if (output->flags & OUTPUT_DIRECTORY)
        return exists ? DELIVERY_DECLINED : DELIVERY_DONE;
    /* The tool may have written into it first, which its other names would show. */
    if (output->flags & OUTPUT_REMOVED)
        return exists && existing.st_nlink == 1 ? DELIVERY_DONE : DELIVERY_DECLINED;
    if (exceeds_file_size_limit(output->artifact.size))
        return DELIVERY_DECLINED;
    if (exists && existing.st_nlink > 1 && (output->flags & OUTPUT_IN_PLACE))
        unshare_from_store(options, output->path);

    /* The daemon marks a file as used, off this launcher's time. */
    int flags = O_RDONLY | O_NONBLOCK | O_CLOEXEC;
    char path[PATH_MAX];
    if (stored_path(options->daemon, &output->artifact, path) < 0)
        return DELIVERY_DAMAGED;
    transfer->stored_fd = open(path, flags | O_NOATIME);
    if (transfer->stored_fd < 0)
        transfer->stored_fd = open(path, flags);
    if (transfer->stored_fd < 0 || fstat(transfer->stored_fd, &transfer->stored) < 0 ||
        (uint64_t)transfer->stored.st_size != output->artifact.size)
        return DELIVERY_DAMAGED;
    transfer->is_linked_already = exists && file_is_same(&existing, &transfer->stored);
    return DELIVERY_DONE;
}

/* The functions below return -EBADMSG if the stored file is damaged. */

static int verify_stored(const struct transfer *transfer) {
    return artifact_is_in(&transfer->output->artifact, transfer->stored_fd) ? 0 : -EBADMSG;
}

/* Reading the reflink itself would go to the disk, so that is done only if the stored file may have
 * changed since it was read. */
static int verify_reflink(const struct transfer *transfer, int fd) {
    struct stamp before = stamp_from_stat(&transfer->stored);
    if (verify_stored(transfer) < 0)
        return -EBADMSG;
    if (transfer->stored.st_nlink == 1 && stamp_is_of(&before, transfer->stored_fd))
        return 0;
    return artifact_is_in(&transfer->output->artifact, fd) ? 0 : -EBADMSG;
}

static bool may_reflink(const struct transfer *transfer) {
    return transfer->output->artifact.size >= MIN_LINKED_BYTES &&
           fd_may_reflink(transfer->stored_fd);
}

static int set_exact_mode(const struct transfer *transfer, int fd) {
    bool exact = transfer->output->flags & OUTPUT_EXACT_MODE;
    return exact && fchmod(fd, transfer->mode) < 0 ? negative_errno() : 0;
}

static bool take_spare(const struct delivery_options *options, struct transfer *transfer) {
    const struct artifact *artifact = &transfer->output->artifact;
    if (artifact->size < MIN_SPARE_BYTES || !spare_would_fit(transfer->stored_fd, transfer->file))
        return false;
    int r = spare_take(options->daemon->dir, artifact, transfer->file);
    transfer->wants_spare = r == 0 || r == -ENOENT || r == -EBADMSG;
    return r == 0;
}

static bool take_hard_link(const struct delivery_options *options, struct transfer *transfer) {
    const struct output *output = transfer->output;
    char path[PATH_MAX];
    if (!options->may_link || output->artifact.size < MIN_LINKED_BYTES ||
        (output->flags & OUTPUT_EDITED) ||
        stored_path(options->daemon, &output->artifact, path) < 0)
        return false;
    return hard_link_take(path, transfer->stored_fd, &output->artifact, transfer->is_linked_already,
                          transfer->file) == 0;
}

/* `transfer->file` is new and empty, and has all that the tool's own file would. */
static int fill(const struct delivery_options *options, struct transfer *transfer) {
    if (may_reflink(transfer) && fd_reflink(transfer->stored_fd, transfer->file->fd) == 0) {
        transfer->method = BY_REFLINK;
        return verify_reflink(transfer, transfer->file->fd);
    }
    if (take_hard_link(options, transfer))
        transfer->method = BY_HARD_LINK;
    else if (take_spare(options, transfer))
        transfer->method = BY_SPARE;
    else
        return staged_output_fill(&transfer->output->artifact, transfer->stored_fd,
                                  transfer->file->fd);
    return 0;
}

static int stage(const struct delivery_options *options, struct transfer *transfer) {
    const char *path = transfer->output->path;
    char directory[PATH_MAX];
    path_format(directory, "%.*s", (int)(path_basename(path) - path), path);
    int r = staged_file_open(transfer->file, AT_FDCWD, directory, transfer->output->mode);
    if (r < 0)
        return r;
    r = set_exact_mode(transfer, transfer->file->fd);
    if (r < 0)
        return r;
    r = fill(options, transfer);
    if (r < 0)
        return r;
    /* A write by anyone but root takes these bits away. */
    if ((transfer->mode & (S_ISUID | S_ISGID)) && transfer->file->fd >= 0)
        return set_exact_mode(transfer, transfer->file->fd);
    return 0;
}

/* Steps 1 and 2. */
static int stage_or_verify(const struct delivery_options *options, struct transfer *transfer) {
    if (!output_has_artifact(transfer->output))
        return 0;
    if (transfer->output->flags & OUTPUT_IN_PLACE)
        return verify_stored(transfer);
    int r = stage(options, transfer);
    /* Its directory may be one of the outputs. */
    if (r == -ENOENT)
        return verify_stored(transfer);
    /* A link needs the lock that this descriptor holds. */
    if (transfer->method != BY_HARD_LINK)
        fd_cleanup(&transfer->stored_fd);
    return r;
}

/* ext4 starts to flush a file when it is closed after a truncation to nothing, and the next
 * truncation waits for that. So the old bytes are written over, and only the rest is cut off. */
static int overwrite(struct transfer *transfer, int fd) {
    const struct artifact *artifact = &transfer->output->artifact;
    if (may_reflink(transfer) && ftruncate(fd, 0) == 0 &&
        fd_reflink(transfer->stored_fd, fd) == 0) {
        transfer->method = BY_REFLINK;
        return verify_reflink(transfer, fd);
    }
    int r = artifact_copy(artifact, transfer->stored_fd, fd);
    if (r < 0)
        return r;
    bool has_old_end = artifact->size == 0 || lseek(fd, 0, SEEK_END) != (off_t)artifact->size;
    return has_old_end && ftruncate(fd, (off_t)artifact->size) < 0 ? negative_errno() : 0;
}

static int write_in_place(struct transfer *transfer) {
    const struct output *output = transfer->output;
    AUTO(fd) int fd = open(output->path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, output->mode);
    if (fd < 0)
        return negative_errno();
    int r = overwrite(transfer, fd);
    if (r < 0)
        return r;
    r = set_exact_mode(transfer, fd);
    if (r < 0)
        return r;
    return close(MOVE_FD(fd)) < 0 ? negative_errno() : 0;
}

/* Step 3. */
static int commit(const struct delivery_options *options, struct transfer *transfer) {
    const struct output *output = transfer->output;
    if (output->flags & OUTPUT_DIRECTORY)
        return mkdir(output->path, output->mode) < 0 && errno != EEXIST ? negative_errno() : 0;
    if (output->flags & OUTPUT_REMOVED)
        return unlink(output->path) < 0 ? negative_errno() : 0;
    if (output->flags & OUTPUT_LOCK) {
        fd_cleanup(&transfer->stored_fd);
        transfer->stored_fd = output_lock_take(output);
        return transfer->stored_fd < 0 ? transfer->stored_fd : 0;
    }
    if (output->flags & OUTPUT_IN_PLACE)
        return write_in_place(transfer);
    int r = transfer->file->path[0] ? 0 : stage(options, transfer);
    return r < 0 ? r : staged_file_commit(transfer->file, output->path);
}

static int put_in_place(const struct delivery_options *options, const struct result *result,
                        struct transfer *transfers) {
    for (size_t i = 0; i < result->output_count; i++) {
        int r = stage_or_verify(options, &transfers[i]);
        if (r < 0)
            return r;
    }
    for (size_t i = 0; i < result->output_count; i++) {
        int r = commit(options, &transfers[i]);
        if (r < 0) {
            /* The tool will probably fail too, and a fresh object would pass for up to date. */
            outputs_remove(result->outputs, i);
            return r;
        }
    }
    return 0;
}

static enum delivery_outcome load_stream(const struct delivery_options *options,
                                         const struct artifact *artifact, int fd,
                                         struct buffer *text) {
    if (artifact->size == 0)
        return DELIVERY_DONE;
    if (stream_is_broken(fd))
        return DELIVERY_DECLINED;
    char path[PATH_MAX];
    if (stored_path(options->daemon, artifact, path) < 0 ||
        file_read(AT_FDCWD, path, artifact->size, text) < 0 ||
        !checksum_equal(checksum_of(buffer_span(text)), artifact->checksum))
        return DELIVERY_DAMAGED;
    return DELIVERY_DONE;
}

static void count_transfer(const struct transfer *transfer, size_t index,
                           struct delivery *delivery) {
    if (!output_has_artifact(transfer->output))
        return;
    delivery->reflink_count += transfer->method == BY_REFLINK;
    delivery->hard_link_count += transfer->method == BY_HARD_LINK;
    delivery->copy_count += transfer->method == BY_COPY || transfer->method == BY_SPARE;
    delivery->spare_count += transfer->method == BY_SPARE;
    if (transfer->wants_spare)
        delivery_ask_for_spare(delivery, index);
}

void outputs_remove(const struct output *outputs, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!(outputs[i].flags & OUTPUT_IN_PLACE) && !output_is_cumulative(&outputs[i]))
            unlink(outputs[i].path);
}

static enum delivery_outcome deliver_tree(const struct delivery_options *options,
                                          const struct output *output) {
    char path[PATH_MAX];
    if (!(output->flags & OUTPUT_TREE) || stored_path(options->daemon, &output->artifact, path) < 0)
        return DELIVERY_DECLINED;
    AUTO(fd) int fd = file_open_plain(AT_FDCWD, path, 0);
    AUTO(tree) struct tree tree = {0};
    if (fd < 0 || !staged_output_verify(&output->artifact, fd) || tree_read(fd, &tree) < 0)
        return DELIVERY_DAMAGED;
    /* An entry from another machine has that flag, and it is not taken on trust. */
    if ((output->flags & OUTPUT_CONFINED) && tree_find_escape(&tree, options->confinement))
        return DELIVERY_DECLINED;
    int r = tree_deliver(&tree, fd, false);
    if (r == -ENOTRECOVERABLE)
        return DELIVERY_BROKEN;
    return r < 0 ? DELIVERY_DECLINED : DELIVERY_DONE;
}

static void deliver_step(const struct delivery_options *options, const struct result *result,
                         struct buffer *streams, struct delivery *delivery) {
    int64_t mark = clock_monotonic_ns();
    enum delivery_outcome outcome = result->output_count > 1 ? DELIVERY_DECLINED : DELIVERY_DONE;
    for (int i = 0; i < STREAM_COUNT && outcome == DELIVERY_DONE; i++)
        outcome = load_stream(options, &result->streams[i], i + 1, &streams[i]);
    delivery->artifact_lookup_ns = clock_lap_ns(&mark);
    if (outcome == DELIVERY_DONE && result->output_count > 0)
        outcome = deliver_tree(options, result->outputs);
    delivery->copy_count = result->output_count;
    delivery->write_output_ns = clock_lap_ns(&mark);
    delivery->outcome = outcome;
}

void deliver(const struct delivery_options *options, const struct result *result,
             struct buffer *streams, struct delivery *delivery) {
    if (options->confinement) {
        deliver_step(options, result, streams, delivery);
        return;
    }
    int64_t mark = clock_monotonic_ns();
    static struct transfer transfers[MAX_OUTPUTS];
    static struct staged_file files[MAX_OUTPUTS];
    enum delivery_outcome outcome = DELIVERY_DONE;
    size_t count = 0;
    for (; count < result->output_count && outcome == DELIVERY_DONE; count++) {
        const struct output *output = &result->outputs[count];
        mode_t mode = output->mode & (output->flags & OUTPUT_EXACT_MODE ? 07777 : ~options->umask);
        transfers[count] = (struct transfer){output, mode, .stored_fd = -1, .file = &files[count]};
        outcome = prepare(options, &transfers[count]);
    }
    for (int i = 0; i < STREAM_COUNT && outcome == DELIVERY_DONE; i++)
        outcome = load_stream(options, &result->streams[i], i + 1, &streams[i]);
    delivery->artifact_lookup_ns = clock_lap_ns(&mark);

    int r = outcome == DELIVERY_DONE ? put_in_place(options, result, transfers) : 0;
    if (r < 0)
        outcome = r == -EBADMSG ? DELIVERY_DAMAGED : DELIVERY_DECLINED;
    for (size_t i = 0; i < count; i++) {
        if (outcome == DELIVERY_DONE)
            count_transfer(&transfers[i], i, delivery);
        if (r < 0)
            staged_file_cleanup(&files[i]);
        fd_cleanup(&transfers[i].stored_fd);
    }
    delivery->write_output_ns = clock_lap_ns(&mark);
    delivery->outcome = outcome;
}
