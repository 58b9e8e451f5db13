/* SHA-256, by OpenSSL. */
#pragma once

#include <openssl/sha.h>

#include "libs/base/buffer.h"
#include "libs/base/digest.h"

struct sha256 {
    SHA256_CTX state;
};

void sha256_start(struct sha256 *hash);
void sha256_add(struct sha256 *hash, struct span bytes);
struct digest sha256_finish(struct sha256 *hash);

struct digest sha256_of(struct span bytes);
/* Of the whole file. Returns its size, or a negative errno. */
int64_t sha256_of_file(int fd, struct digest *ret);
