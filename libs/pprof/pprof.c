#include "libs/pprof/pprof.h"

#include <errno.h>

enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_MAPPING = 3,
    PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5,
    PROFILE_STRING = 6,
    PROFILE_DURATION = 10,
    PROFILE_DEFAULT_SAMPLE_TYPE = 14,
    PIECE_BYTES = 64 * 1024,
    GZIP_WINDOW_BITS = 16 + MAX_WBITS,
};

void pprof_cleanup(struct pprof *pprof) {
    deflateEnd(&pprof->gzip);
    buffer_cleanup(&pprof->plain);
    buffer_cleanup(&pprof->message);
    buffer_cleanup(&pprof->inner);
}

static void flush(struct pprof *pprof, bool is_last) {
    z_stream *gzip = &pprof->gzip;
    pprof->result = pprof->result ?: pprof->plain.failed ? -ENOMEM : 0;
    if (pprof->plain.size < PIECE_BYTES && !is_last)
        return;
    gzip->next_in = pprof->plain.data;
    gzip->avail_in = (uInt)pprof->plain.size;
    for (bool has_more = true; has_more && pprof->result == 0; has_more = gzip->avail_out == 0) {
        uint8_t out[PIECE_BYTES];
        gzip->next_out = out;
        gzip->avail_out = sizeof(out);
        deflate(gzip, is_last ? Z_FINISH : Z_NO_FLUSH);
        if (gzip->avail_out < sizeof(out))
            pprof->result =
                pprof->sink(pprof->context, (struct span){out, sizeof(out) - gzip->avail_out});
    }
    gzip->next_out = NULL;
    pprof->plain.size = 0;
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

static uint64_t add_string(struct pprof *pprof, const char *text) {
    buffer_put_number(&pprof->plain, PROFILE_STRING << 3 | 2);
    buffer_put_sized(&pprof->plain, span_of_text(text));
    return pprof->string_count++;
}

void pprof_start(struct pprof *pprof, const char *program, uint64_t duration_ns) {
    if (deflateInit2(&pprof->gzip, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, MAX_MEM_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        pprof->result = -ENOMEM;
    add_string(pprof, "");
    /* The mapping says that names and lines are there, lest pprof look for a binary. */
    put_integer(&pprof->message, 1, 1);
    put_integer(&pprof->message, 5, add_string(pprof, program));
    for (unsigned field = 7; field <= 10; field++)
        put_integer(&pprof->message, field, true);
    put_bytes(&pprof->plain, PROFILE_MAPPING, &pprof->message);
    put_integer(&pprof->plain, PROFILE_DURATION, duration_ns);
}

void pprof_add_type(struct pprof *pprof, const char *type, const char *unit, bool is_default) {
    uint64_t name = add_string(pprof, type);
    put_integer(&pprof->message, 1, name);
    put_integer(&pprof->message, 2, add_string(pprof, unit));
    put_bytes(&pprof->plain, PROFILE_SAMPLE_TYPE, &pprof->message);
    if (is_default)
        put_integer(&pprof->plain, PROFILE_DEFAULT_SAMPLE_TYPE, name);
}

void pprof_add_function(struct pprof *pprof, uint64_t id, const char *name, const char *file,
                        uint64_t line) {
    put_integer(&pprof->message, 1, id);
    put_integer(&pprof->message, 2, add_string(pprof, name));
    put_integer(&pprof->message, 4, add_string(pprof, file));
    put_integer(&pprof->message, 5, line);
    put_bytes(&pprof->plain, PROFILE_FUNCTION, &pprof->message);

    put_integer(&pprof->message, 1, id);
    put_integer(&pprof->message, 2, 1);
    put_integer(&pprof->inner, 1, id);
    put_integer(&pprof->inner, 2, line);
    put_bytes(&pprof->message, 4, &pprof->inner);
    put_bytes(&pprof->plain, PROFILE_LOCATION, &pprof->message);
    flush(pprof, false);
}

void pprof_add_frame(struct pprof *pprof, uint64_t id) {
    buffer_put_number(&pprof->inner, id);
}

void pprof_add_sample(struct pprof *pprof, const uint64_t *values, size_t count) {
    put_bytes(&pprof->message, 1, &pprof->inner);
    for (size_t i = 0; i < count; i++)
        buffer_put_number(&pprof->inner, values[i]);
    put_bytes(&pprof->message, 2, &pprof->inner);
    put_bytes(&pprof->plain, PROFILE_SAMPLE, &pprof->message);
    flush(pprof, false);
}

int pprof_finish(struct pprof *pprof) {
    flush(pprof, true);
    return pprof->result;
}
