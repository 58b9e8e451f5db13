/* Objects as the files DIR/objects/KEY, within a size limit; DIR/staging holds those being written.
 * One process at a time may use a DIR.
 *
 * Nothing is evicted for an object that is never stored, as far as that can be helped:
 *
 *  1. One that the limit or the disk could not hold is refused before its first byte.
 *  2. Objects that are being written lie beside the limit, and may take as much again. The least
 *     recently used objects go at the commit, by when the caller has checked the bytes.
 *  3. Only a full disk evicts earlier, and only if the rest of the object then fits.
 *
 * Opening the store walks DIR, and each object takes about 200 bytes of memory. By default nothing
 * is synced, so wrap it in checked.h. */
#pragma once

#include "libs/blobstore/blobstore.h"

struct disk_blobstore_options {
    const char *dir;    /* created if need be */
    uint64_t max_bytes; /* 0 for as much as the disk holds */
    struct blob_counters *counters;
    /* For what is no cache: a commit waits for the disk, and a full disk evicts nothing. */
    bool is_durable;
};

int disk_blobstore_new(const struct disk_blobstore_options *options, struct blobstore **ret,
                       struct error *err);
