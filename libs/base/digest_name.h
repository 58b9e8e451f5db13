/* A digest as people give it: HASH or HASH/SIZE, in either case, with or without "sha256:". */
#pragma once

#include "libs/base/digest.h"
#include "libs/base/error.h"

struct digest_name {
    struct digest digest;
    uint64_t size;
    bool has_size;
};

int digest_name_parse(const char *text, struct digest_name *ret, struct error *err);
