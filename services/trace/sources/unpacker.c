#include "services/trace/sources/unpacker.h"

#include <inttypes.h>
#include <zstd.h>

enum {
    PIECE_BYTES = 256 * 1024,
    GZIP_WINDOW_BITS = 16 + MAX_WBITS,
    /* A character, and then some. */
    MIN_UTF16_BYTES = 8,
};

static int damaged(const struct unpacker *unpacker, const char *kind, const char *cause,
                   struct error *err) {
    return error_set(err, -EINVAL, "damaged %s data near byte %" PRIu64 ": %s", kind,
                     unpacker->packed->offset, cause);
}

static int fill_from_gzip(void *context, struct buffer *out, struct error *err) {
    struct unpacker *unpacker = context;
    z_stream *stream = &unpacker->gzip;
    struct span in = input_peek(unpacker->packed, 1);
    if (!(stream->next_out = buffer_reserve(out, PIECE_BYTES)))
        return -ENOMEM;
    stream->avail_out = PIECE_BYTES;
    stream->next_in = (Bytef *)in.data;
    stream->avail_in = (uInt)(in.size = in.size < PIECE_BYTES ? in.size : PIECE_BYTES);
    int status = inflate(stream, Z_NO_FLUSH);
    input_skip(unpacker->packed, in.size - stream->avail_in);
    out->size += PIECE_BYTES - stream->avail_out;
    if (status == Z_BUF_ERROR)
        return 0;
    if (status != Z_OK && status != Z_STREAM_END)
        return damaged(unpacker, "gzip", stream->msg ?: zError(status), err);
    /* Another member may follow. */
    unpacker->is_cut = status != Z_STREAM_END;
    return status == Z_OK || inflateReset(stream) == Z_OK;
}

static int fill_from_zstd(void *context, struct buffer *out, struct error *err) {
    struct unpacker *unpacker = context;
    struct span bytes = input_peek(unpacker->packed, 1);
    ZSTD_inBuffer in = {bytes.data, bytes.size, 0};
    ZSTD_outBuffer piece = {buffer_reserve(out, PIECE_BYTES), PIECE_BYTES, 0};
    if (!piece.dst)
        return -ENOMEM;
    size_t wanted = ZSTD_decompressStream(unpacker->zstd, &piece, &in);
    input_skip(unpacker->packed, in.pos);
    if (ZSTD_isError(wanted))
        return damaged(unpacker, "zstd", ZSTD_getErrorName(wanted), err);
    out->size += piece.pos;
    if (in.pos == 0 && piece.pos == 0)
        return 0;
    unpacker->is_cut = wanted > 0;
    return 1;
}

static int fill_from_utf16(void *context, struct buffer *out, struct error *err) {
    struct unpacker *unpacker = context;
    struct span bytes = input_peek(unpacker->packed, MIN_UTF16_BYTES);
    char *in = (char *)bytes.data;
    char *room = buffer_reserve(out, PIECE_BYTES);
    size_t in_left = bytes.size;
    size_t room_left = PIECE_BYTES;
    if (!room)
        return -ENOMEM;
    bool is_wrong =
        iconv(unpacker->utf16, &in, &in_left, &room, &room_left) == (size_t)-1 && errno == EILSEQ;
    input_skip(unpacker->packed, bytes.size - in_left);
    out->size += PIECE_BYTES - room_left;
    unpacker->is_cut = in_left > 0;
    return is_wrong ? damaged(unpacker, "UTF-16", "half of a pair", err) : in_left < bytes.size;
}

int unpacker_open(struct input *input, struct unpacker *ret) {
    struct cursor head = cursor_over(input_peek(input, 4));
    uint32_t magic = (uint32_t)cursor_fixed(&head, 4);
    *ret = (struct unpacker){.output = {NULL, ret, .max_bytes = input->max_bytes}, .packed = input};
    if ((magic & 0xffff) == 0x8b1f) {
        ret->output.fill = fill_from_gzip;
        return inflateInit2(&ret->gzip, GZIP_WINDOW_BITS) == Z_OK ? 1 : -ENOMEM;
    }
    if (magic == ZSTD_MAGICNUMBER ||
        (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START) {
        ret->output.fill = fill_from_zstd;
        return (ret->zstd = ZSTD_createDCtx()) ? 1 : -ENOMEM;
    }
    if ((magic & 0xffff) != 0xfeff && (magic & 0xffff) != 0xfffe)
        return 0;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    ret->utf16 = converter == (iconv_t)-1 ? NULL : converter;
    ret->output.fill = fill_from_utf16;
    return ret->utf16 != NULL;
}

void unpacker_cleanup(struct unpacker *unpacker) {
    input_cleanup(&unpacker->output);
    inflateEnd(&unpacker->gzip);
    ZSTD_freeDCtx(unpacker->zstd);
    if (unpacker->utf16)
        iconv_close(unpacker->utf16);
}
