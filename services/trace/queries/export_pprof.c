/* pprof's profile.proto, in gzip. It is written a field at a time, so that it streams. A function's
 * id, and that of its one location, is its index plus 1. */
#include <zlib.h>

#include "libs/base/cleanup.h"
#include "services/trace/queries/export.h"

enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_MAPPING = 3,
    PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5,
    PROFILE_STRING = 6,
    PROFILE_DURATION = 10,
    PIECE_BYTES = 64 * 1024,
    GZIP_WINDOW_BITS = 16 + MAX_WBITS,
};

struct writer {
    struct exporter plain;
    const struct exporter *packed;
    z_stream gzip;
    uint64_t string_count;
    struct buffer message;
    struct buffer inner;
};

static void writer_cleanup(struct writer *writer) {
    exporter_cleanup(&writer->plain);
    deflateEnd(&writer->gzip);
    buffer_cleanup(&writer->message);
    buffer_cleanup(&writer->inner);
}

/* An empty piece ends the stream. */
static int compress_piece(void *context, struct span piece) {
    struct writer *writer = context;
    z_stream *gzip = &writer->gzip;
    gzip->next_in = (Bytef *)piece.data;
    gzip->avail_in = (uInt)piece.size;
    int r = 0;
    do {
        uint8_t out[PIECE_BYTES];
        gzip->next_out = out;
        gzip->avail_out = sizeof(out);
        deflate(gzip, piece.size ? Z_NO_FLUSH : Z_FINISH);
        if (gzip->avail_out < sizeof(out))
            r = writer->packed->sink(writer->packed->context,
                                     (struct span){out, sizeof(out) - gzip->avail_out});
    } while (gzip->avail_out == 0 && r == 0);
    gzip->next_out = NULL;
    return r;
}

static void put_integer(struct buffer *out, unsigned field, uint64_t value) {
    buffer_put_number(out, field << 3);
    buffer_put_number(out, value);
}

/* Moves the bytes into a field. */
static void put_bytes(struct buffer *out, unsigned field, struct buffer *bytes) {
    buffer_put_number(out, field << 3 | 2);
    buffer_put_sized(out, buffer_span(bytes));
    out->failed |= bytes->failed;
    bytes->size = 0;
}

static uint64_t add_string(struct writer *writer, const char *text) {
    buffer_put_number(&writer->plain.text, PROFILE_STRING << 3 | 2);
    buffer_put_sized(&writer->plain.text, span_of_text(text));
    return writer->string_count++;
}

static void add_type(struct writer *writer, const char *type, const char *unit) {
    put_integer(&writer->message, 1, add_string(writer, type));
    put_integer(&writer->message, 2, add_string(writer, unit));
    put_bytes(&writer->plain.text, PROFILE_SAMPLE_TYPE, &writer->message);
}

/* It says that names and lines are there, lest pprof look for a binary. */
static void add_mapping(struct writer *writer) {
    const TRACE(Run) *summary = writer->plain.view->summary;
    put_integer(&writer->message, 1, 1);
    put_integer(&writer->message, 5,
                add_string(writer, summary->n_binaries ? summary->binaries[0]->name : ""));
    for (unsigned field = 7; field <= 10; field++)
        put_integer(&writer->message, field, true);
    put_bytes(&writer->plain.text, PROFILE_MAPPING, &writer->message);
}

static void add_function(struct writer *writer, uint64_t index) {
    const struct run *run = writer->plain.view->run;
    const struct function *function = &run->functions.items[index];
    put_integer(&writer->message, 1, index + 1);
    put_integer(&writer->message, 2, add_string(writer, run_text(run, function->symbol)));
    put_integer(&writer->message, 4, add_string(writer, run_text(run, function->file)));
    put_integer(&writer->message, 5, function->line);
    put_bytes(&writer->plain.text, PROFILE_FUNCTION, &writer->message);

    put_integer(&writer->message, 1, index + 1);
    put_integer(&writer->message, 2, 1);
    put_integer(&writer->inner, 1, index + 1);
    put_integer(&writer->inner, 2, function->line);
    put_bytes(&writer->message, 4, &writer->inner);
    put_bytes(&writer->plain.text, PROFILE_LOCATION, &writer->message);
}

static int add_sample(void *context, const uint32_t *functions, size_t depth, uint64_t count,
                      uint64_t weight) {
    struct writer *writer = context;
    while (depth > 0)
        buffer_put_number(&writer->inner, (uint64_t)functions[--depth] + 1);
    put_bytes(&writer->message, 1, &writer->inner);
    buffer_put_number(&writer->inner, count);
    buffer_put_number(&writer->inner, view_ns(writer->plain.view, weight));
    put_bytes(&writer->message, 2, &writer->inner);
    put_bytes(&writer->plain.text, PROFILE_SAMPLE, &writer->message);
    return 0;
}

int export_pprof(struct exporter *exporter) {
    const struct view *view = exporter->view;
    AUTO(writer)
    struct writer writer = {{view, compress_piece, &writer, .err = exporter->err},
                            .packed = exporter};
    if (deflateInit2(&writer.gzip, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, MAX_MEM_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        return -ENOMEM;
    add_string(&writer, "");
    add_type(&writer, view->event ? "samples" : "calls", "count");
    add_type(&writer, view->event ? "cpu" : "wall", "nanoseconds");
    add_mapping(&writer);
    put_integer(&writer.plain.text, PROFILE_DURATION, view->summary->duration_ns);
    int r = 0;
    for (size_t i = 0; i < view->run->functions.count && r == 0; i++) {
        add_function(&writer, i);
        r = exporter_flush(&writer.plain, false);
    }
    return r ?: exporter_visit_stacks(&writer.plain, add_sample, &writer)
                    ?: exporter_flush(&writer.plain, true) ?: compress_piece(&writer, (struct span){0});
}
