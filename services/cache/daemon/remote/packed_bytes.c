#include "services/cache/daemon/remote/packed_bytes.h"

#include <errno.h>

#include "libs/base/cleanup.h"
#include "libs/base/compression.h"

void bytes_pack(struct span bytes, struct buffer *out) {
    AUTO(compressor) struct compressor compressor = {buffer_sink, out, .level = 1};
    out->failed |= compressor_add(&compressor, bytes, true) < 0;
}

struct bounded_buffer {
    struct buffer *buffer;
    size_t max_bytes;
};

static int add_piece(void *context, struct span piece) {
    const struct bounded_buffer *out = context;
    return out->buffer->size + piece.size > out->max_bytes ? -EFBIG
                                                           : buffer_sink(out->buffer, piece);
}

bool bytes_unpack(struct span frame, size_t max_bytes, struct buffer *out) {
    struct bounded_buffer bounded = {out, max_bytes};
    AUTO(decompressor) struct decompressor decompressor = {add_piece, .context = &bounded};
    return decompressor_add(&decompressor, frame) >= 0 && !decompressor.is_in_frame;
}
