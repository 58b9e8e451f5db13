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

static void add_piece(void *state, struct span piece) {
    XXH3_128bits_update(state, piece.data, piece.size);
}

int64_t checksum_of_file(int fd, struct checksum *ret) {
    XXH3_state_t state;
    XXH3_INITSTATE(&state);
    XXH3_128bits_reset(&state);
    int64_t size = fd_scan(fd, add_piece, &state);
    if (size >= 0)
        *ret = from_hash(XXH3_128bits_digest(&state));
    return size;
}

bool checksum_equal(struct checksum a, struct checksum b) {
    return memcmp(a.bytes, b.bytes, sizeof(a.bytes)) == 0;
}
