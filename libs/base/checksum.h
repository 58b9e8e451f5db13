/* XXH3-128: tells damage and accidental difference at memory speed. Identity needs digest.h. */
#pragma once

#include "libs/base/buffer.h"

struct checksum {
    uint8_t bytes[16];
};

struct checksum checksum_of(struct span bytes);
/* Of the whole file. Returns its size, or a negative errno. */
int64_t checksum_of_file(int fd, struct checksum *ret);
bool checksum_equal(struct checksum a, struct checksum b);

/* 64 of its bits, for choosing and spreading. */
static inline uint64_t checksum_short(struct span bytes) {
    struct checksum whole = checksum_of(bytes);
    uint64_t part;
    memcpy(&part, whole.bytes, sizeof(part));
    return part;
}

/* For bytes that come in pieces. */
struct checksum_stream {
    char state[576] __attribute__((aligned(64)));
};
void checksum_stream_start(struct checksum_stream *stream);
void checksum_stream_add(void *stream, struct span piece);
struct checksum checksum_stream_finish(const struct checksum_stream *stream);
