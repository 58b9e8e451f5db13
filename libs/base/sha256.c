/* The SHA256_* calls run the same code as EVP, but cannot fail and load no provider. */
#define OPENSSL_API_COMPAT 10101

#include "libs/base/sha256.h"

#include "libs/base/file.h"

void sha256_start(struct sha256 *hash) {
    SHA256_Init(&hash->state);
}

void sha256_add(struct sha256 *hash, struct span bytes) {
    SHA256_Update(&hash->state, bytes.data, bytes.size);
}

struct digest sha256_finish(struct sha256 *hash) {
    struct digest digest;
    SHA256_Final(digest.bytes, &hash->state);
    return digest;
}

struct digest sha256_of(struct span bytes) {
    struct sha256 hash;
    sha256_start(&hash);
    sha256_add(&hash, bytes);
    return sha256_finish(&hash);
}

static void add_piece(void *hash, struct span piece) {
    sha256_add(hash, piece);
}

int64_t sha256_of_file(int fd, struct digest *ret) {
    struct sha256 hash;
    sha256_start(&hash);
    int64_t size = fd_scan(fd, add_piece, &hash);
    if (size >= 0)
        *ret = sha256_finish(&hash);
    return size;
}
