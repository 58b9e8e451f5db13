/* The cache's files under KILN_DIR (action/layout.h): entries, artifacts and hints, kept within a
 * limit on their size. Safe for any thread.
 *
 * Any file may be evicted or damaged at any time, which costs a miss and nothing else. The store
 * does not know whether an entry still holds: that is for validate/ to say. */
#pragma once

#include "libs/base/staged_file.h"
#include "services/cache/daemon/store/counters.h"
#include "services/cache/daemon/store/entry_list.h"
#include "services/cache/daemon/store/hint_list.h"
#include "services/cache/daemon/store/imported_list.h"
#include "services/cache/daemon/store/usage.h"

struct local_store_options {
    int dir_fd;              /* KILN_DIR. It must outlive the store */
    size_t max_memory_bytes; /* for the entries of recent commands */
    uint64_t max_size_bytes; /* 0 for no limit */
    uint32_t cold_seconds;   /* of disuse before a file is compressed; 0 for never */
};

struct local_store;
int local_store_new(const struct local_store_options *options, struct local_store **ret);
/* Saves the counters. Accepts NULL. */
void local_store_free(struct local_store *store);
DEFINE_AUTO(local_store)

struct counters *local_store_counters(struct local_store *store);
/* One thread at a time. */
int local_store_save_counters(struct local_store *store);

/* --- Entries. `key` is a command's: see query_key. An unknown one has a list with no entries. */

/* Gives the list from memory if it is there. The caller has it alone, and may reorder it and bring
 * its stamps up to date, until it returns it. */
int local_store_take_entries(struct local_store *store, const struct digest *key,
                             struct entry_list **ret);
void local_store_return_entries(struct local_store *store, struct entry_list *list);
/* Reads a copy from the disk, for the caller to free. */
int local_store_load_entries(struct local_store *store, const struct digest *key,
                             struct entry_list **ret);
/* Takes the entry, also on failure. Its artifacts should be in the store already. */
int local_store_add_entry(struct local_store *store, const struct digest *key, struct entry *entry);
/* Removes those whose encoded result has this checksum. */
int local_store_remove_entries(struct local_store *store, const struct digest *key,
                               struct checksum result);

/* --- What archives have brought (imported_list.h). */

/* False if nothing has ever been imported, which takes one system call to find out. */
bool local_store_has_imported(struct local_store *store);
/* A missing or damaged file is an empty list. */
void local_store_load_imported(struct local_store *store, const struct digest *key,
                               struct imported_list *ret);
/* Returns -EKEYREVOKED if the key is retired. */
int local_store_add_imported(struct local_store *store, const struct digest *key,
                             const struct imported_item *item);
/* Removes the key's items, and refuses further ones until that note is evicted. */
int local_store_retire_imported(struct local_store *store, const struct digest *key);

/* --- Artifacts: outputs and diagnostics, stored by their content. */

/* Copies an output whose artifact has been filled in, or with `may_link` links it where that is
 * quicker. Returns -ESTALE if it no longer has its stamp. */
int local_store_put_output(struct local_store *store, const struct output *output, bool may_link);
int local_store_put_bytes(struct local_store *store, struct span bytes, struct artifact *ret);
/* For bytes that come in pieces: stage a file, fill and verify it, and commit it. */
int local_store_stage_artifact(struct local_store *store, struct staged_file *file);
int local_store_commit_artifact(struct local_store *store, struct staged_file *file,
                                const struct artifact *artifact);

/* These decompress a cold file. They return -ENOENT if one is gone, or -EBADMSG if they find it
 * damaged. The first returns a descriptor, and the second reads all of a result's files. */
int local_store_open_artifact(struct local_store *store, const struct artifact *artifact);
int local_store_check_artifacts(struct local_store *store, const struct result *result);
/* Whether it is there at all, cold or not. That reads nothing. */
bool local_store_has_artifact(struct local_store *store, const struct artifact *artifact);
/* Whether it is there, intact, and not some build's output as well. That counts as a use. */
bool local_store_reuse_artifact(struct local_store *store, const struct artifact *artifact);

/* If `path` is a hard link to a stored file, gives the store a copy of its own. */
int local_store_unshare(struct local_store *store, const char *path);
/* Has a copy made for the next hit to take: see spares.h. */
void local_store_order_spare(struct local_store *store, const struct artifact *artifact);

/* --- Hints (hint_list.h). A failure to write one is ignored. */

enum hint_kind {
    HINT_SIBLINGS, /* the keys of one command in other checkouts */
    HINT_HISTORY,  /* the latest commands for one source */
    HINT_DIGEST,   /* the digest of the file with some stamp */
    HINT_RETIRED,  /* any item: an audit has found an entry with this shared key wrong */
};

/* A missing or damaged file is an empty list. */
void local_store_load_hints(struct local_store *store, enum hint_kind kind,
                            const struct digest *key, struct hint_list *ret);
/* Puts the item first. */
void local_store_add_hint(struct local_store *store, enum hint_kind kind, const struct digest *key,
                          struct span item);
/* Makes it the only item. This takes no lock, so a thread of low priority may call it. */
void local_store_set_hint(struct local_store *store, enum hint_kind kind, const struct digest *key,
                          struct span item);

/* --- Eviction (maintenance.h). */

/* NULL, unless one run's files of that size would push out the rest of the store. Then it is the
 * reason, for people. */
const char *local_store_why_too_large(struct local_store *store, uint64_t bytes);
/* Whether the disk can take that much and still leave the build some room. */
bool local_store_has_room(struct local_store *store, uint64_t bytes);
/* Call it after a command's writes. It starts an eviction in the background if they need one. */
void local_store_enforce_limit(struct local_store *store);
/* A hit has used the command's entries and the result's artifacts, so they are evicted last. */
void local_store_note_use(struct local_store *store, const struct digest *key,
                          const struct result *result);

/* --- The store as a whole. */

int local_store_measure(struct local_store *store, struct store_usage *ret);
/* Gives what it removed. */
int local_store_clear(struct local_store *store, struct store_usage *ret);
/* Reads every file, and removes those that are damaged. */
int local_store_verify(struct local_store *store, struct verify_report *ret);
