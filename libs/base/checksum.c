#include "libs/base/checksum.h"

#include <string.h>

/* Compiled in, so that a static program on another C library can use it. */
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "libs/base/file.h"

static struct checksum from_hash(XXH128_hash_t hash) {
    XXH128_canonical_t canonical;
    XXH128_canonicalFromHash(&canonical, hash);
    struct checksum checksum;
    memcpy(checksum.bytes, canonical.digest, sizeof(checksum.bytes));
    return checksum;
}

struct checksum checksum_of(struct span bytes) {
    return from_hash(XXH3_128bits(bytes.data, bytes.size));
}

_Static_assert(sizeof(XXH3_state_t) <= sizeof(struct checksum_stream), "xxHash's state has grown");

void checksum_stream_start(struct checksum_stream *stream) {
    XXH3_state_t *state = (void *)stream;
    XXH3_INITSTATE(state);
    XXH3_128bits_reset(state);
}

void checksum_stream_add(void *stream, struct span piece) {
    XXH3_128bits_update(stream, piece.data, piece.size);
}

struct checksum checksum_stream_finish(const struct checksum_stream *stream) {
    return from_hash(XXH3_128bits_digest((const void *)stream));
}

int64_t checksum_of_file(int fd, struct checksum *ret) {
    struct checksum_stream stream;
    checksum_stream_start(&stream);
    int64_t size = fd_scan(fd, checksum_stream_add, &stream);
    if (size >= 0)
        *ret = checksum_stream_finish(&stream);
    return size;
}

bool checksum_equal(struct checksum a, struct checksum b) {
    return memcmp(a.bytes, b.bytes, sizeof(a.bytes)) == 0;
}
