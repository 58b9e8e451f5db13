#include "cli/archive/archive_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"

#define MAGIC "KILNARCH"

enum {
    COMPRESSION_LEVEL = 1,
    PIECE_BYTES = 128 << 10,
};

struct header {
    char magic[8];
    uint64_t version;
    uint64_t body_bytes;
    struct checksum checksum;
};

/* --- Writing. */

static char staged_path[PATH_MAX];

static void remove_staged_and_die(int number) {
    unlink(staged_path);
    signal(number, SIG_DFL);
    raise(number);
}

/* A cancelled job would otherwise leave gigabytes behind, in a directory that the next job uses. */
static void remove_on_signals(const char *path) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGXFSZ};
    path_format(staged_path, "%s", path);
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        if (signal(numbers[i], remove_staged_and_die) == SIG_IGN)
            signal(numbers[i], SIG_IGN);
}

void archive_writer_cleanup(struct archive_writer *writer) {
    compressor_cleanup(&writer->compressor);
    staged_file_cleanup(&writer->file);
}

static int write_body(void *context, struct span piece) {
    struct archive_writer *writer = context;
    checksum_stream_add(&writer->checksum, piece);
    writer->body_bytes += piece.size;
    return fd_write_all(writer->file.fd, piece);
}

/* A rename must replace neither a link nor a device such as /dev/null. */
static int locate(const char *path, char *ret, struct error *err) {
    if (strcmp(path, "-") == 0)
        return error_set(err, -EINVAL, "an archive cannot go to stdout; name a file");
    struct stat status;
    if (stat(path, &status) < 0)
        return file_locate(path, ret);
    if (!S_ISREG(status.st_mode))
        return error_set(err, -EINVAL, "it is not a regular file");
    return realpath(path, ret) ? 0 : negative_errno();
}

static int stage(struct archive_writer *writer, const char *path, struct error *err) {
    int r = locate(path, writer->path, err);
    if (r < 0)
        return r;
    char directory[PATH_MAX];
    path_format(directory, "%s", writer->path);
    path_go_up(directory);
    r = staged_file_open(&writer->file, AT_FDCWD, directory, 0666);
    if (r < 0)
        return r;
    remove_on_signals(writer->file.path);
    struct stat old;
    if (stat(writer->path, &old) == 0 && fchmod(writer->file.fd, old.st_mode & 0777) < 0)
        return negative_errno();
    return lseek(writer->file.fd, sizeof(struct header), SEEK_SET) < 0 ? negative_errno() : 0;
}

int archive_writer_open(struct archive_writer *writer, const char *path, struct error *err) {
    checksum_stream_start(&writer->checksum);
    writer->compressor = (struct compressor){write_body, writer, .level = COMPRESSION_LEVEL};
    int r = stage(writer, path, err);
    return r < 0 ? error_wrap(err, r, "write %s", path) : 0;
}

int archive_writer_add(struct archive_writer *writer, struct span records, struct error *err) {
    int r = compressor_add(&writer->compressor, records, false);
    return r < 0 ? error_wrap(err, r, "write %s", writer->path) : 0;
}

static int finish(struct archive_writer *writer) {
    int r = compressor_add(&writer->compressor, span_of_text(""), true);
    if (r < 0)
        return r;
    struct header header = {MAGIC, ARCHIVE_FILE_VERSION, writer->body_bytes,
                            checksum_stream_finish(&writer->checksum)};
    if (lseek(writer->file.fd, 0, SEEK_SET) < 0)
        return negative_errno();
    r = fd_write_all(writer->file.fd, (struct span){&header, sizeof(header)});
    return r < 0 ? r : staged_file_commit(&writer->file, writer->path);
}

int64_t archive_writer_commit(struct archive_writer *writer, struct error *err) {
    int r = finish(writer);
    if (r < 0)
        return error_wrap(err, r, "write %s", writer->path);
    return (int64_t)(sizeof(struct header) + writer->body_bytes);
}

/* --- Reading. */

static int scan_body(int fd, span_sink *sink, void *context) {
    if (lseek(fd, sizeof(struct header), SEEK_SET) < 0)
        return negative_errno();
    for (;;) {
        char piece[PIECE_BYTES];
        ssize_t size = fd_read_full(fd, piece, sizeof(piece));
        if (size <= 0)
            return (int)size;
        int r = sink(context, (struct span){piece, (size_t)size});
        if (r < 0)
            return r;
    }
}

static int add_to_checksum(void *checksum, struct span piece) {
    checksum_stream_add(checksum, piece);
    return 0;
}

/* A later version may have another header, so nothing after the version is judged before it. */
static int check_header(const struct header *header, uint64_t file_bytes, struct error *err) {
    size_t magic_bytes = file_bytes < sizeof(header->magic) ? file_bytes : sizeof(header->magic);
    if (file_bytes == 0)
        return error_set(err, -EBADMSG, "the file is empty");
    if (memcmp(header->magic, MAGIC, magic_bytes) != 0)
        return error_set(err, -EBADMSG, "it is not an archive of `kiln cache export`");
    if (header->version > ARCHIVE_FILE_VERSION)
        return error_set(err, -EBADMSG,
                         "the archive has version %" PRIu64 ", and this Kiln reads only up to %d; "
                         "upgrade Kiln, or remove the file",
                         header->version, ARCHIVE_FILE_VERSION);
    if (file_bytes < sizeof(*header))
        return error_set(err, -EBADMSG, "the archive is cut off within its header");
    if (file_bytes - sizeof(*header) < header->body_bytes)
        return error_set(
            err, -EBADMSG, "the archive is cut off: it lacks its last %s",
            quantity_of_bytes(header->body_bytes - (file_bytes - sizeof(*header))).text);
    if (header->version == 0 || file_bytes - sizeof(*header) > header->body_bytes)
        return error_set(err, -EBADMSG, "the archive is damaged: it does not match its header");
    return 0;
}

static int check_file(int fd, struct error *err) {
    struct stat status;
    if (fstat(fd, &status) < 0)
        return negative_errno();
    if (!S_ISREG(status.st_mode))
        return error_set(err, -EINVAL, "it is not a regular file");
    struct header header = {0};
    ssize_t size = fd_read_full(fd, &header, sizeof(header));
    if (size < 0)
        return (int)size;
    int r = check_header(&header, (uint64_t)status.st_size, err);
    if (r < 0)
        return r;
    struct checksum_stream checksum;
    checksum_stream_start(&checksum);
    r = scan_body(fd, add_to_checksum, &checksum);
    if (r < 0)
        return r;
    if (!checksum_equal(checksum_stream_finish(&checksum), header.checksum))
        return error_set(err, -EBADMSG, "the archive is damaged: it fails its checksum");
    return 0;
}

int archive_file_open(const char *path, struct error *err) {
    /* It does not wait for the writer of a named pipe. */
    AUTO(fd) int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return negative_errno();
    int r = check_file(fd, err);
    return r < 0 ? r : MOVE_FD(fd);
}

static int decompress(void *decompressor, struct span piece) {
    return decompressor_add(decompressor, piece);
}

int archive_file_read(int fd, span_sink *sink, void *context, struct error *err) {
    AUTO(decompressor) struct decompressor decompressor = {sink, .context = context};
    int r = scan_body(fd, decompress, &decompressor);
    if (r == -EILSEQ || (r == 0 && decompressor.is_in_frame))
        return error_set(err, -EBADMSG, "the archive is damaged: it cannot be decompressed");
    return r;
}
