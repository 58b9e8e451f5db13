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
