/* The entries that one build is likely to need, and those that it has used. Safe for any thread,
 * and the members are for those who hold the mutex.
 *
 * Their bytes, in the form of remote_entry.h, are in a file, since a large build has hundreds of
 * megabytes of them. */
#pragma once

#include <pthread.h>

#include "libs/base/id_map.h"
#include "libs/base/vector.h"
#include "libs/build_log/store_use.h"
#include "services/cache/daemon/entry_source.h"
#include "services/cache/daemon/store/local_store.h"

enum {
    MAX_LISTED_ENTRIES = 200000,
    MAX_LISTED_BYTES = 1 << 30,
};

struct listed_entry {
    struct shared_name name;
    uint64_t used_secs; /* when a build last used it, since 1970 */
    uint64_t offset;
    uint32_t size;
    uint32_t next;    /* with the same key, or ID_NONE */
    uint32_t turn;    /* in which this build first used it, from 1; or 0 */
    bool is_new;      /* it is not from the list */
    bool is_replaced; /* the command has run all the same */
    enum {
        ARTIFACTS_WAITING,
        ARTIFACTS_COMING,
        ARTIFACTS_PREFETCHED,
        ARTIFACTS_LEFT, /* to whoever needs them */
    } artifacts;
    int64_t coming_since_ns;
    uint64_t prefetched_bytes;
};

/* An entry of the local store. */
struct local_use {
    struct entry_use use;
    uint32_t turn;
};

struct build_entries {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    struct staged_file file;
    uint64_t file_size;
    VECTOR(struct listed_entry) listed;
    struct id_map firsts; /* of those, by key */
    VECTOR(struct local_use) local_uses;
    struct id_map used_keys;
    uint32_t turn_count;

    bool is_loading;         /* more of the list is to come */
    int64_t loading_end_ns;  /* after which nobody waits for that */
    uint64_t checked_secs;   /* see used_list.h; 0 if there was no list */
    struct store_use counts; /* for the build's report */
};

int build_entries_init(struct build_entries *entries, struct local_store *store);
void build_entries_cleanup(struct build_entries *entries);

/* Takes the name, the time and `is_new` from `entry`. Returns the index, or ID_NONE. */
uint32_t build_entries_add(struct build_entries *entries, struct listed_entry entry,
                           struct span bytes);
/* Appends the entry's bytes. */
int build_entries_read(struct build_entries *entries, uint32_t index, struct buffer *out);

/* Gives the indexes of up to MAX_ENTRIES with that key, and returns their number. While there is
 * none and the list is loading, it waits. */
size_t build_entries_find(struct build_entries *entries, const struct digest *key, uint32_t *ret);
/* The caller needs the entry's artifacts. Waits while they are on their way, until they have been
 * for so long. So a batch that has stalled holds up only the first of its commands. Returns false
 * if they are still coming. */
bool build_entries_claim(struct build_entries *entries, uint32_t index, int64_t patience_ns);

void build_entries_note_hit(struct build_entries *entries, uint32_t index);
/* Does nothing if the key has been used already, unless the command `has_run`. */
void build_entries_note_local(struct build_entries *entries, const struct entry_use *use,
                              bool has_run);
void build_entries_count(struct build_entries *entries, const struct store_use *use);

static inline uint64_t short_key_of(const struct digest *key) {
    uint64_t number;
    memcpy(&number, key, sizeof(number));
    return number;
}
