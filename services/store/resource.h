/* ByteStream's names for blobs:
 *
 *     [INSTANCE/][uploads/UUID/]blobs/HASH/SIZE
 *     [INSTANCE/][uploads/UUID/]compressed-blobs/zstd/HASH/SIZE
 *
 * An upload's name may go on after a further slash. */
#pragma once

#include "libs/reapi/blob_id.h"

struct resource {
    struct span instance; /* points into the name */
    bool is_compressed;
    struct blob_id id;
};

int resource_parse(const char *name, bool is_upload, struct resource *ret, struct error *err);
