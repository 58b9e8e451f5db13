/* Undoes gzip, zstd, or the UTF-16 in which PowerShell saves what a program prints. */
#pragma once

#include <iconv.h>
#include <zlib.h>

#include "services/trace/sources/input.h"

/* AUTO(unpacker) releases one; zero is one that is not open. */
struct unpacker {
    struct input output;
    bool is_cut; /* the packed bytes ended before they should */

    /* Private. */
    struct input *packed;
    z_stream gzip;
    struct ZSTD_DCtx_s *zstd;
    iconv_t utf16;
};

/* Returns 1 if the input is packed, and its content is now in `ret->output`; else 0. */
int unpacker_open(struct input *input, struct unpacker *ret);
void unpacker_cleanup(struct unpacker *unpacker);
