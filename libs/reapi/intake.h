/* Takes in a blob, plain or as zstd, and verifies it against its id. */
#pragma once

#include "libs/base/compression.h"
#include "libs/base/sha256.h"
#include "libs/reapi/blob_id.h"

/* It must not move once started. AUTO(intake) releases one. */
struct intake {
    struct blob_id id;
    span_sink *sink; /* gets the plain bytes, before they are known to be right */
    void *context;
    uint64_t size; /* so far */
    struct sha256 hash;
    struct decompressor decompressor;
};

void intake_start(struct intake *intake, const struct blob_id *id, span_sink *sink, void *context);
/* These return -EINVAL for bytes that are not the blob, or else the sink's error. */
int intake_add(struct intake *intake, struct span bytes, bool is_compressed, struct error *err);
int intake_finish(struct intake *intake, struct error *err);

/* Also for a stream that broke off: compressed bytes after that are a new frame. */
void intake_cleanup(struct intake *intake);
