#include "services/cache/daemon/remote/prefetch_state.h"

#include "services/cache/daemon/remote/remote_entry.h"

enum {
    STALL_TIMEOUT_MS = 10000,
};

int prefetch_begin_download(struct prefetch *prefetch, struct reapi *reapi, struct error *err) {
    int r = remote_begin_at_once(prefetch->options.remote, reapi);
    if (r < 0)
        return r;
    r = remote_learn_abilities(prefetch->options.remote, reapi, err);
    reapi->deadline_ns = 0;
    reapi->client.stall_timeout_ms = STALL_TIMEOUT_MS;
    return r;
}

void prefetch_count(const struct prefetch *prefetch, struct store_use use) {
    build_entries_count(prefetch->options.entries, &use);
    counters_add(local_store_counters(prefetch->options.store),
                 &(struct tally){.remote_download_bytes = use.download_bytes});
}

bool prefetch_await_entry(struct prefetch *prefetch, const uint32_t *index) {
    struct build_entries *entries = prefetch->options.entries;
    while (*index >= entries->listed.count && entries->is_loading && !prefetch->is_stopping)
        pthread_cond_wait(&entries->changed, &entries->mutex);
    return *index < entries->listed.count && !prefetch->is_stopping;
}

struct entry *prefetch_decode_entry(struct build_entries *entries, uint32_t index) {
    AUTO(buffer) struct buffer bytes = {0};
    if (build_entries_read(entries, index, &bytes) < 0)
        return NULL;
    pthread_mutex_lock(&entries->mutex);
    struct digest key = entries->listed.items[index].name.key;
    pthread_mutex_unlock(&entries->mutex);
    return remote_entry_decode(&key, buffer_span(&bytes));
}
