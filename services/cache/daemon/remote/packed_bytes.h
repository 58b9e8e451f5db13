/* Bytes in memory, as one zstd frame. */
#pragma once

#include "libs/base/buffer.h"

/* Appends the frame. A failure fails `out`. */
void bytes_pack(struct span bytes, struct buffer *out);
/* Appends the bytes. Returns false if the frame is damaged, or `out` would grow past the limit. */
bool bytes_unpack(struct span frame, size_t max_bytes, struct buffer *out);
