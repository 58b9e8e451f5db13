/* A command's entries: the input sets seen for it, each with its result.
 *
 * Its file is a checksummed one (checksummed_file.h), "KILNDEPS", version 2. Entries of version 1
 * were made under rules that allowed wrong results, and are never used. The body is the number of
 * entries, and the entries. An entry is its identity, its shared name, its input set and its sized
 * result, in the encodings of buffer.h. */
#pragma once

#include <uthash.h>

#include "services/cache/daemon/store/entry.h"

enum {
    MAX_ENTRIES = 16,
};

struct entry_list {
    struct digest key;
    bool was_damaged; /* its file, when it was loaded */
    size_t count;
    struct entry *entries[MAX_ENTRIES]; /* the latest to be used comes first */
    UT_hash_handle hh;                  /* for the request cache */
};

/* Only the store calls these two, with KILN_DIR for `dir_fd`. A file that is missing, damaged or of
 * another version gives a list with no entries. */
int entry_list_load(int dir_fd, const struct digest *key, struct entry_list **ret);
/* Returns the size of the file. */
int64_t entry_list_save(int dir_fd, const struct entry_list *list);
void entry_list_free(struct entry_list *list);
DEFINE_AUTO(entry_list)

/* Takes the entry. It replaces one with the same identity, or when full the least recently used. */
void entry_list_add(struct entry_list *list, struct entry *entry);
/* Frees those whose encoded result has this checksum. */
void entry_list_remove(struct entry_list *list, struct checksum result);
void entry_list_touch(struct entry_list *list, size_t index);

size_t entry_list_memory_bytes(const struct entry_list *list);
