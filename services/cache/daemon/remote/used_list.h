/* How the list of what a build has used lies in a shared store.
 *
 * It is the result (result_files.h) of the action with the words "kiln-used", "1", and the digest
 * of the project, the command and the branch. Its files are packs, in the order of need. The first
 * is small, and comes with the result.
 *
 * A pack is "KILNUSED", the byte 1, the time at which its entries were last checked against their
 * manifests in 8 bytes, and one zstd frame of rows. A row is an entry's shared name, the time of
 * its last use, and its sized bytes (remote_entry.h), in the encodings of buffer.h. Times are
 * seconds since 1970.
 *
 * A list has the entries themselves, since the API cannot get many results in one call, and a
 * bucket cannot get many blobs. It is trusted no more than a manifest. */
#pragma once

#include "services/cache/daemon/remote/build_entries.h"
#include "services/cache/daemon/remote/result_files.h"

enum {
    MAX_PACK_BYTES = 4 << 20,
    MAX_PACK_COUNT = MAX_LISTED_BYTES / MAX_PACK_BYTES,
};

struct list_name {
    struct digest_hex hex;
};
/* `job` tells the project and the command. The main branch is "". */
struct list_name used_list_name(const char *job, const char *branch);

int used_list_get(struct reapi *reapi, const struct list_name *name, struct result_files *ret,
                  struct error *err);
/* Adds its rows to `entries`, as far as they are well-formed, but for those of retired keys. */
void used_list_read_pack(struct span pack, const struct id_map *retired,
                         struct build_entries *entries);

/* Replaces the list with those of the entries. Adds the bytes that it has sent. */
int used_list_put(struct reapi *reapi, const struct list_name *name, struct build_entries *entries,
                  const uint32_t *indexes, size_t count, uint64_t *bytes, struct error *err);
