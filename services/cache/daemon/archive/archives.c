#include "services/cache/daemon/archive/archives.h"

#include "services/cache/daemon/archive/records.h"
#include "services/cache/daemon/remote/remote_entry.h"

/* The import has put them into the store, from which they may have been evicted since. */
static bool has_artifacts(void *store, const struct result *result) {
    return local_store_check_artifacts(store, result) == 0;
}

static bool offer_item(struct archives *archives, struct lookup *lookup, const struct digest *key,
                       const struct imported_item *item) {
    if (item->kind != RECORD_ENTRY)
        return false;
    AUTO(entry) struct entry *entry = remote_entry_decode(key, item->bytes);
    struct candidate candidate = {entry, ORIGIN_OTHER_MACHINE, has_artifacts, archives->store};
    if (!entry || !lookup->offer(lookup, &candidate))
        return false;
    /* The core takes every entry of another machine for a shared store's. */
    lookup->tally->remote_hit_count = 0;
    lookup->tally->imported_hit_count = 1;
    if (lookup->search->is_read_only)
        use_log_add(&archives->uses, &lookup->search->query,
                    &(struct entry_use){lookup->key, .shared.key = *key}, item->id);
    return true;
}

static int find(struct entry_source *source, struct lookup *lookup) {
    struct archives *archives = (struct archives *)source;
    /* The key may take the digest of a large source. */
    if (!local_store_has_imported(archives->store))
        return 0;
    struct digest key = remote_key_of(archives->validator, lookup->search);
    AUTO(imported_list) struct imported_list list;
    local_store_load_imported(archives->store, &key, &list);
    for (size_t i = 0; i < list.count; i++)
        if (offer_item(archives, lookup, &key, &list.items[i]))
            return 1;
    /* No shared store has been asked yet. */
    if (lookup->rejection->kind == CAUSE_OTHER_MACHINE)
        lookup->rejection->kind = CAUSE_IMPORTED;
    return 0;
}

static int publish(struct entry_source *source, struct publication *publication) {
    return 0;
}

static void note_use(struct entry_source *source, const struct query *query,
                     const struct entry_use *use) {
    use_log_add(&((struct archives *)source)->uses, query, use, (struct checksum){0});
}

struct archives archives_of(int dir_fd, struct local_store *store,
                            const struct validator *validator, uint64_t max_size_bytes) {
    return (struct archives){
        {.find = find, .publish = publish, .note_use = note_use},
        store,
        validator,
        max_size_bytes,
        use_log_of(dir_fd),
    };
}

/* The hit had this checkout's paths, so it cannot be told which imported entry it came from. All
 * that are under the command's shared key go. */
void archives_retire(struct archives *archives, const struct search *search) {
    struct digest key = remote_key_of(archives->validator, search);
    local_store_retire_imported(archives->store, &key);
}
