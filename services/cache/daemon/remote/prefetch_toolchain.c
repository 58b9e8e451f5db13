#include "services/cache/daemon/remote/prefetch_toolchain.h"

enum {
    MIN_HASHED_BYTES = 256 << 10,
};

static void hash_large_inputs(const struct prefetch *prefetch, const struct input_set *set,
                              struct id_map *seen) {
    const struct validator *validator = prefetch->options.validator;
    for (const struct input *input = set->inputs; input < set->inputs + set->count; input++) {
        if (input->kind != INPUT_FILE || input->stamp.size < MIN_HASHED_BYTES ||
            prefetch->is_stopping || id_map_find(seen, short_key_of(&input->digest)) != ID_NONE)
            continue;
        id_map_set(seen, short_key_of(&input->digest), 0);
        struct stamp stamp;
        struct file_facts unused;
        if (validator->disk->look(input->path, &stamp) == 0 && S_ISREG(stamp.mode) &&
            stamp.size == input->stamp.size)
            metadata_cache_get(validator->metadata, input->path, &stamp, &unused);
    }
}

void prefetch_toolchain(struct prefetch *prefetch) {
    struct build_entries *entries = prefetch->options.entries;
    AUTO(id_map) struct id_map seen = {0};
    for (uint32_t index = 0;; index++) {
        pthread_mutex_lock(&entries->mutex);
        bool is_there = prefetch_await_entry(prefetch, &index);
        pthread_mutex_unlock(&entries->mutex);
        if (!is_there)
            return;
        AUTO(entry) struct entry *entry = prefetch_decode_entry(entries, index);
        if (entry)
            hash_large_inputs(prefetch, &entry->inputs, &seen);
    }
}
