/* What the threads of a prefetch (prefetch.h) share. */
#pragma once

#include <stdatomic.h>

#include "services/cache/daemon/remote/prefetch_options.h"

struct prefetch {
    struct prefetch_options options;
    pthread_t thread;
    atomic_bool is_stopping;
    atomic_bool has_ended;
    struct result_files lists[2];
    struct id_map retired;
    /* The entries' mutex guards these. */
    uint32_t next_index;
    VECTOR(uint32_t) large; /* entries that wait until the small ones are through */
    size_t next_large;
    uint64_t planned_bytes;
};

/* Nobody waits for all of it, so it may take any time as long as it moves. */
int prefetch_begin_download(struct prefetch *prefetch, struct reapi *reapi, struct error *err);
void prefetch_count(const struct prefetch *prefetch, struct store_use use);

/* With the entries' mutex held. Returns false if none is to come at that place. */
bool prefetch_await_entry(struct prefetch *prefetch, const uint32_t *index);
/* NULL if it is not well-formed. */
struct entry *prefetch_decode_entry(struct build_entries *entries, uint32_t index);
