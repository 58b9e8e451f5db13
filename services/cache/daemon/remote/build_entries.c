#include "services/cache/daemon/remote/build_entries.h"

#include "libs/base/file.h"
#include "libs/base/lock.h"

int build_entries_init(struct build_entries *entries, struct local_store *store) {
    *entries =
        (struct build_entries){PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    return local_store_stage_artifact(store, &entries->file);
}

void build_entries_cleanup(struct build_entries *entries) {
    staged_file_cleanup(&entries->file);
    vector_cleanup(&entries->listed);
    id_map_cleanup(&entries->firsts);
    vector_cleanup(&entries->local_uses);
    id_map_cleanup(&entries->used_keys);
}

uint32_t build_entries_add(struct build_entries *entries, struct listed_entry entry,
                           struct span bytes) {
    HOLD(&entries->mutex);
    uint32_t index = (uint32_t)entries->listed.count;
    uint32_t *link = id_map_at(&entries->firsts, short_key_of(&entry.name.key));
    entry.offset = entries->file_size;
    entry.size = (uint32_t)bytes.size;
    entry.next = ID_NONE;
    entry.artifacts = entry.is_new ? ARTIFACTS_LEFT : ARTIFACTS_WAITING;
    if (!link || index >= 2 * MAX_LISTED_ENTRIES || entry.offset > 2ULL * MAX_LISTED_BYTES ||
        pwrite(entries->file.fd, bytes.data, bytes.size, (off_t)entry.offset) !=
            (ssize_t)bytes.size ||
        vector_push(&entries->listed, entry) < 0)
        return ID_NONE;
    entries->file_size += bytes.size;
    /* Only the first ones are ever found. */
    for (int i = 0; i < MAX_ENTRIES && *link != ID_NONE; i++)
        link = &entries->listed.items[*link].next;
    if (*link == ID_NONE)
        *link = index;
    return index;
}

int build_entries_read(struct build_entries *entries, uint32_t index, struct buffer *out) {
    pthread_mutex_lock(&entries->mutex);
    uint64_t offset = entries->listed.items[index].offset;
    size_t size = entries->listed.items[index].size;
    pthread_mutex_unlock(&entries->mutex);
    void *room = buffer_reserve(out, size);
    if (!room)
        return -ENOMEM;
    int r = fd_read_at(entries->file.fd, offset, room, size);
    out->size += r < 0 ? 0 : size;
    return r;
}

size_t build_entries_find(struct build_entries *entries, const struct digest *key, uint32_t *ret) {
    HOLD(&entries->mutex);
    while (id_map_find(&entries->firsts, short_key_of(key)) == ID_NONE && entries->is_loading &&
           condition_wait_until(&entries->changed, &entries->mutex, entries->loading_end_ns))
        continue;
    size_t count = 0;
    for (uint32_t index = id_map_find(&entries->firsts, short_key_of(key));
         index != ID_NONE && count < MAX_ENTRIES; index = entries->listed.items[index].next)
        if (!entries->listed.items[index].is_replaced)
            ret[count++] = index;
    return count;
}

bool build_entries_claim(struct build_entries *entries, uint32_t index, int64_t patience_ns) {
    HOLD(&entries->mutex);
    int64_t deadline_ns = entries->listed.items[index].coming_since_ns + patience_ns;
    while (entries->listed.items[index].artifacts == ARTIFACTS_COMING &&
           condition_wait_until(&entries->changed, &entries->mutex, deadline_ns))
        continue;
    if (entries->listed.items[index].artifacts == ARTIFACTS_WAITING)
        entries->listed.items[index].artifacts = ARTIFACTS_LEFT;
    return entries->listed.items[index].artifacts != ARTIFACTS_COMING;
}

void build_entries_note_hit(struct build_entries *entries, uint32_t index) {
    HOLD(&entries->mutex);
    struct listed_entry *entry = &entries->listed.items[index];
    if (entry->turn)
        return;
    entry->turn = ++entries->turn_count;
    id_map_set(&entries->used_keys, short_key_of(&entry->name.key), 0);
    entries->counts.prefetch_used_count += entry->artifacts == ARTIFACTS_PREFETCHED;
    entries->counts.prefetch_used_bytes += entry->prefetched_bytes;
}

void build_entries_note_local(struct build_entries *entries, const struct entry_use *use,
                              bool has_run) {
    uint64_t key = short_key_of(&use->shared.key);
    HOLD(&entries->mutex);
    if ((!has_run && id_map_find(&entries->used_keys, key) != ID_NONE) ||
        entries->local_uses.count == MAX_LISTED_ENTRIES)
        return;
    id_map_set(&entries->used_keys, key, 0);
    vector_push(&entries->local_uses, ((struct local_use){*use, ++entries->turn_count}));
    /* An audit may have found one of them wrong. */
    for (uint32_t index = has_run ? id_map_find(&entries->firsts, key) : ID_NONE; index != ID_NONE;
         index = entries->listed.items[index].next)
        entries->listed.items[index].is_replaced = true;
}

void build_entries_count(struct build_entries *entries, const struct store_use *use) {
    HOLD(&entries->mutex);
#define X(name) entries->counts.name += use->name;
    STORE_USE_MEMBERS(X)
#undef X
}
