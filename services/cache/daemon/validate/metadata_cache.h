/* From a file's stamp to its SHA-256 and its markers, so that a file is read once for each change.
 * It has a fixed size, and is safe for any thread. */
#pragma once

#include "libs/base/checksum.h"
#include "libs/base/cleanup.h"
#include "libs/base/digest.h"
#include "services/cache/action/result.h"

struct file_facts {
    struct digest digest;
    struct digest text_digest; /* the same without a byte-order mark, as gcc compares files */
    struct checksum checksum;
    unsigned markers;
    bool has_checksum;
    bool stat_proves_unchanged; /* the same stamp will always mean this content: see stamp.h */
};

struct metadata_cache;
int metadata_cache_new(const struct disk *disk, struct metadata_cache **ret);
void metadata_cache_free(struct metadata_cache *cache);
DEFINE_AUTO(metadata_cache)

/* `stamp` is what lstat has just said of `path`. Returns -ESTALE if the file has changed since. */
int metadata_cache_get(struct metadata_cache *cache, const char *path, const struct stamp *stamp,
                       struct file_facts *ret);

/* The same, and sure to have the checksum. */
int metadata_cache_get_output(struct metadata_cache *cache, const char *path,
                              const struct stamp *stamp, struct file_facts *ret);

/* Whether the file's bytes have that digest, for an entry that is about to leave this machine. It
 * reads the file anew, unless this daemon has read it itself, and it is large or one of the
 * system's programs. Returns 0 if they have, -EBADMSG if not, or -ESTALE if the file no longer has
 * that stamp. */
int metadata_cache_confirm(struct metadata_cache *cache, const char *path,
                           const struct stamp *stamp, const struct digest *digest);

/* The clock-tick rule, for what is read at or after `now_ns`. */
bool stamp_has_settled(const struct stamp *stamp, int64_t now_ns);

/* The file has just been written and hashed, and a copy of it is about to be some command's input.
 * Dependents read that copy again and again while its stamp is too fresh to prove anything. So a
 * binary is recognized by its size and checksum: XXH3 is ten times as fast as SHA-256. A source is
 * always hashed. */
void metadata_cache_add_product(struct metadata_cache *cache, int fd,
                                const struct artifact *artifact);
