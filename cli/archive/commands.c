/* kiln cache export, kiln cache import */
#include <inttypes.h>

#include "cli/archive/archive_file.h"
#include "cli/cache.h"
#include "kiln/cache/v1/archive.rpc.h"
#include "libs/base/text.h"

enum {
    EXIT_NO_ARCHIVE = 3,
};

static void print_left_out(uint64_t count, const char *why) {
    if (count > 0)
        printf("Left out, since %s: %" PRIu64 ".\n", why, count);
}

static int explain_failure(int code, struct error *err) {
    if (code != -ENOSYS)
        return code;
    return error_set(err, code, "kiln-cache is of an older version; run `kiln down`");
}

/* --- Export. */

struct export {
    struct archive_writer writer;
    Kiln__Cache__V1__ExportSummary summary;
};

static void export_cleanup(struct export *export) {
    archive_writer_cleanup(&export->writer);
}

static int write_page(void *context, const void *page, struct error *err) {
    struct export *export = context;
    const Kiln__Cache__V1__ExportResponse *response = page;
    if (response->summary) {
        export->summary = *response->summary;
        export->summary.base.n_unknown_fields = 0;
    }
    return archive_writer_add(&export->writer, span_of_field(response->data), err);
}

static int receive_records(const struct options *options, struct export *export,
                           struct error *err) {
    AUTO(rpc_client) struct rpc_client *client = NULL;
    int r = connect_to_cache(options, &client, err);
    if (r < 0)
        return r;
    Kiln__Cache__V1__ExportRequest request = KILN__CACHE__V1__EXPORT_REQUEST__INIT;
    request.version = ARCHIVE_FILE_VERSION;
    r = read_pages(client, kiln_cache_v1_archive_service_export_start, &request.base, write_page,
                   export, err);
    return explain_failure(r, err);
}

static int export_archive(const struct options *options, struct error *err) {
    int r = expect_operands(options, 1, 1, "the file to write", err);
    if (r < 0)
        return r;
    AUTO(export) struct export export = {.summary = KILN__CACHE__V1__EXPORT_SUMMARY__INIT};
    r = archive_writer_open(&export.writer, *options->operands, err);
    if (r < 0)
        return r;
    r = receive_records(options, &export, err);
    if (r < 0)
        return r;
    int64_t file_bytes = archive_writer_commit(&export.writer, err);
    if (file_bytes < 0)
        return (int)file_bytes;
    const Kiln__Cache__V1__ExportSummary *summary = &export.summary;
    if (options->json)
        return print_json(&summary->base);
    printf("Exported %s, in a file of %s; entries: %" PRIu64 ".\n",
           quantity_of_bytes(summary->content_bytes).text,
           quantity_of_bytes((uint64_t)file_bytes).text, summary->entry_count);
    print_left_out(summary->kept_local_count, "they must stay on this machine");
    print_left_out(summary->gone_count, "they are no longer in the cache");
    return 0;
}

/* --- Import. */

static int send_piece(void *stream, struct span piece) {
    Kiln__Cache__V1__ImportRequest request = KILN__CACHE__V1__IMPORT_REQUEST__INIT;
    request.version = ARCHIVE_FILE_VERSION;
    request.data = field_of_span(piece);
    return rpc_stream_write(stream, &request.base, NULL);
}

static int print_import(const struct options *options,
                        const Kiln__Cache__V1__ImportResponse *response) {
    if (options->json)
        return print_json(&response->base);
    printf("Imported %s; entries: %" PRIu64 ".\n", quantity_of_bytes(response->content_bytes).text,
           response->entry_count);
    print_left_out(response->no_room_count, "KILN_MAX_SIZE or the disk has no room for them");
    print_left_out(response->retired_count, "an audit has found their commands' results wrong");
    print_left_out(response->unreadable_count, "this version of Kiln cannot read them");
    return 0;
}

static int send_records(const struct options *options, int fd, struct error *err) {
    AUTO(rpc_client) struct rpc_client *client = NULL;
    int r = connect_to_cache(options, &client, err);
    if (r < 0)
        return r;
    AUTO(rpc_stream) struct rpc_stream *stream = NULL;
    r = kiln_cache_v1_archive_service_import_start(client, &stream, err);
    if (r < 0)
        return r;
    r = archive_file_read(fd, send_piece, stream, err);
    /* If the call has ended, reading tells why. */
    if (r < 0 && r != -EPIPE)
        return r;
    rpc_stream_close(stream);
    for (const ProtobufCMessage *message; (r = rpc_stream_read(stream, &message, err)) > 0;) {
        r = print_import(options, (const void *)message);
        if (r < 0)
            return r;
    }
    return explain_failure(r, err);
}

static int import_archive(const struct options *options, struct error *err) {
    int r = expect_operands(options, 1, 1, "the file to read", err);
    if (r < 0)
        return r;
    const char *path = *options->operands;
    AUTO(fd) int fd = archive_file_open(path, err);
    if (fd == -ENOENT) {
        fprintf(stderr, "kiln cache import: %s does not exist, so nothing is imported\n", path);
        return EXIT_NO_ARCHIVE;
    }
    r = fd < 0 ? fd : send_records(options, fd, err);
    return r < 0 ? error_wrap(err, r, "%s", path) : 0;
}

const struct command archive_commands[] = {
    {"cache export", "Write the entries that this job has used to one file, for a CI's cache.",
     true, export_archive,
     .usage = "  kiln cache export FILE\n\n"
              "The job is all that has hit or was stored since the latest `kiln cache import` or\n"
              "`kiln cache zero`. An old FILE is replaced once the new one is whole.\n\n"
              "  kiln cache export cache.kiln"},
    {"cache import", "Take in the file that an earlier job has exported, and begin a new job.",
     true, import_archive,
     .usage = "  kiln cache import FILE\n\n"
              "Its entries are checked at each use, as those of a shared store are. It exits with\n"
              "3 if FILE does not exist, and with 1 if FILE cannot be used.\n\n"
              "  kiln cache import cache.kiln || true"},
    {0},
};
