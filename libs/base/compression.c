#include "libs/base/compression.h"

#include <errno.h>
#include <zstd.h>

enum {
    PIECE_BYTES = 128 * 1024,
    DEFAULT_LEVEL = -3,
    MAX_WINDOW_BITS = 23,
};

int compressor_add(struct compressor *compressor, struct span piece, bool is_last) {
    if (!compressor->state) {
        if (!(compressor->state = ZSTD_createCCtx()))
            return -ENOMEM;
        ZSTD_CCtx_setParameter(compressor->state, ZSTD_c_compressionLevel,
                               compressor->level ?: DEFAULT_LEVEL);
        ZSTD_CCtx_setParameter(compressor->state, ZSTD_c_checksumFlag, compressor->has_checksum);
    }
    char packed[PIECE_BYTES];
    ZSTD_inBuffer in = {piece.data, piece.size, 0};
    for (size_t left = 1; is_last ? left > 0 : in.pos < in.size;) {
        ZSTD_outBuffer out = {packed, sizeof(packed), 0};
        left = ZSTD_compressStream2(compressor->state, &out, &in,
                                    is_last ? ZSTD_e_end : ZSTD_e_continue);
        int r = ZSTD_isError(left) ? -ENOMEM
                : out.pos ? compressor->sink(compressor->context, (struct span){packed, out.pos})
                          : 0;
        if (r < 0)
            return r;
    }
    return 0;
}

void compressor_cleanup(struct compressor *compressor) {
    ZSTD_freeCCtx(compressor->state);
    compressor->state = NULL;
}

int decompressor_add(struct decompressor *decompressor, struct span piece) {
    if (!decompressor->state) {
        if (!(decompressor->state = ZSTD_createDCtx()))
            return -ENOMEM;
        ZSTD_DCtx_setParameter(decompressor->state, ZSTD_d_windowLogMax, MAX_WINDOW_BITS);
    }
    char plain[PIECE_BYTES];
    /* zstd keeps a frame's last byte until it has given all that the frame holds. */
    for (ZSTD_inBuffer in = {piece.data, piece.size, 0}; in.pos < in.size;) {
        ZSTD_outBuffer out = {plain, sizeof(plain), 0};
        size_t wanted = ZSTD_decompressStream(decompressor->state, &out, &in);
        if (ZSTD_isError(wanted))
            return -EILSEQ;
        decompressor->is_in_frame = wanted > 0;
        int r =
            out.pos ? decompressor->sink(decompressor->context, (struct span){plain, out.pos}) : 0;
        if (r < 0)
            return r;
    }
    return 0;
}

size_t decompressor_memory_bytes(const struct decompressor *decompressor) {
    return ZSTD_sizeof_DCtx(decompressor->state) + PIECE_BYTES;
}

void decompressor_cleanup(struct decompressor *decompressor) {
    ZSTD_freeDCtx(decompressor->state);
    decompressor->state = NULL;
}
