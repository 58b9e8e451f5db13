/* Gives each object a version and checksums, so that no damaged byte is ever read.
 *
 * An object is "KILNBLOB", the byte 1, and its content in blocks of BLOB_BLOCK_BYTES. The last
 * block is shorter, if need be empty. After each comes the XOR of two XXH3-128 sums: that of the
 * block, and that of the content's size, the block's index (as buffer.h encodes numbers) and the
 * key. So a range is verified alone, and a block that is cut off, moved or misfiled shows as
 * damage. A SHA-256 of the whole object could not verify a range, and costs ten times as much. */
#pragma once

#include "libs/blobstore/blobstore.h"

/* Owns `inner`, even if it fails and returns NULL. */
struct blobstore *checked_blobstore_new(struct blobstore *inner, struct blob_counters *counters);
