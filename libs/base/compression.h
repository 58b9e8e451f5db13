/* zstd, for bytes that come in pieces. */
#pragma once

#include "libs/base/buffer.h"

enum {
    /* The memory of a compressor at the default level. */
    COMPRESSOR_BYTES = 2 << 20,
};

/* Set the sink, and leave the rest zero. AUTO(compressor) releases one. */
struct compressor {
    span_sink *sink;
    void *context;
    int level; /* default -3, which keeps up with a fast network */
    bool has_checksum;
    struct ZSTD_CCtx_s *state;
};

/* The last piece, which may be empty, ends the frame. */
int compressor_add(struct compressor *compressor, struct span piece, bool is_last);
void compressor_cleanup(struct compressor *compressor);

/* The same for any number of frames in a row. */
struct decompressor {
    span_sink *sink;
    void *context;
    bool is_in_frame; /* at the end of the input, this means that it was cut short */
    struct ZSTD_DCtx_s *state;
};

/* Returns -EILSEQ for what is not zstd, or needs a window above 8 MiB, as no level up to 19 does.
 */
int decompressor_add(struct decompressor *decompressor, struct span piece);
/* What it holds now: a frame's head decides that. */
size_t decompressor_memory_bytes(const struct decompressor *decompressor);
void decompressor_cleanup(struct decompressor *decompressor);
