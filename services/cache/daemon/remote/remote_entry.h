/* How entries lie in a shared store.
 *
 * A command's key is the SHA-256 of the command, with marks for its roots, and of its source. The
 * action with the words "kiln-cache", "2" and that key has a manifest as its result: an output file
 * for each of the latest MAX_ENTRIES entries, named by the entry's identity. Copies of those files
 * come with the manifest (result_files.h).
 *
 * That file is "KILNFARM", the version 2, the key, the input set and the sized result, in the
 * encodings of buffer.h. Two writers of one manifest may drop each other's entry, and nothing
 * worse: an entry is whole in itself, and is checked before any use.
 *
 * The result's artifacts are plain blobs, with no action of their own. FindMissingBlobs keeps them
 * alive in one call, where a second action would cost three more objects for each compile. */
#pragma once

#include "services/cache/daemon/remote/result_files.h"
#include "services/cache/daemon/store/entry_list.h"
#include "services/cache/daemon/validate/validator.h"

enum {
    MAX_REMOTE_ENTRY_BYTES = 32 << 20,
};

struct digest remote_key_of(const struct validator *validator, const struct search *search);
struct shared_name remote_name_of_command(const struct validator *validator,
                                          const struct search *search);
/* For a new entry of that command. */
struct shared_name remote_name_of(const struct validator *validator, const struct search *search,
                                  const struct input_set *set, const struct result *result);

int remote_manifest_get(struct reapi *reapi, const struct digest *key, struct result_files *ret,
                        struct error *err);
int remote_manifest_clear(struct reapi *reapi, const struct digest *key, struct error *err);
/* Puts the entry first. Its blob must be in the store. */
int remote_manifest_add(struct reapi *reapi, const struct digest *key,
                        const struct digest *identity, struct span entry, struct error *err);

/* First gives `entry` the digests that it lacks, and takes out what holds for this machine alone.
 * Returns -ESTALE if such a file has changed. */
int remote_entry_encode(const struct validator *validator, const struct digest *key,
                        struct entry *entry, struct buffer *out);
/* Returns NULL if it is not well-formed. None of its stamps proves a file unchanged. */
struct entry *remote_entry_decode(const struct digest *key, struct span bytes);
