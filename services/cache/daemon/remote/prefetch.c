#include "services/cache/daemon/remote/prefetch.h"

#include "libs/base/lock.h"
#include "libs/base/parallel.h"
#include "services/cache/daemon/remote/prefetch_artifacts.h"
#include "services/cache/daemon/remote/prefetch_toolchain.h"
#include "services/cache/daemon/remote/remote_entry.h"
#include "services/cache/daemon/remote/retired_keys.h"

#define MAX_LOADING_WAIT_NS NS_PER_SECOND

enum {
    DOWNLOADER_COUNT = 3,
    PACKS_AT_ONCE = 4,
};

/* --- The list. */

static int ask_for_list(void *context, size_t index, struct error *err) {
    struct prefetch *prefetch = context;
    const struct prefetch_options *options = &prefetch->options;
    struct reapi reapi;
    int r = remote_begin_at_once(options->remote, &reapi);
    if (r < 0)
        return r;
    if (index == 0)
        return retired_keys_get(&reapi, &prefetch->retired, err);
    int64_t start_ns = clock_monotonic_ns();
    r = used_list_get(&reapi, index == 1 ? &options->own_list : &options->main_list,
                      &prefetch->lists[index - 1], err);
    if (r < 0 && r != -ENOENT)
        return r;
    wait_policy_note_round_trip(remote_policy(options->remote), clock_monotonic_ns() - start_ns);
    return 0;
}

static int load_packs(struct prefetch *prefetch, const struct result_file *files, size_t count,
                      struct error *err) {
    struct buffer packs[PACKS_AT_ONCE] = {0};
    struct reapi_blob blobs[PACKS_AT_ONCE] = {0};
    for (size_t i = 0; i < count; i++)
        if (files[i].id.size <= MAX_PACK_BYTES + MAX_REMOTE_ENTRY_BYTES)
            blobs[i] = (struct reapi_blob){files[i].id, .sink = buffer_sink, &packs[i]};
    struct reapi reapi;
    int r = prefetch_begin_download(prefetch, &reapi, err);
    if (r >= 0)
        r = reapi_download_each(&reapi, blobs, count, err);
    for (size_t i = 0; i < count; i++) {
        if (r >= 0 && blobs[i].result == 0)
            used_list_read_pack(buffer_span(&packs[i]), &prefetch->retired,
                                prefetch->options.entries);
        prefetch_count(prefetch, (struct store_use){.download_bytes = packs[i].size});
        buffer_cleanup(&packs[i]);
    }
    return r;
}

static int load_list(struct prefetch *prefetch, struct error *err) {
    const struct prefetch_options *options = &prefetch->options;
    bool is_main = strcmp(options->own_list.hex.text, options->main_list.hex.text) == 0;
    int r = parallel_for(is_main ? 2 : 3, 3, ask_for_list, prefetch, err);
    const struct result_files *list = &prefetch->lists[prefetch->lists[0].list.count == 0];
    /* Also for a build that has ended, or the next list would lack the rest. */
    for (size_t i = 0; i < list->list.count && r >= 0;) {
        const struct result_file *file = &list->list.items[i];
        size_t left = list->list.count - i;
        size_t count = file->copy.size > 0 ? 1 : left < PACKS_AT_ONCE ? left : PACKS_AT_ONCE;
        if (file->copy.size > 0)
            used_list_read_pack(file->copy, &prefetch->retired, options->entries);
        else
            r = load_packs(prefetch, file, count, err);
        prefetch_count(prefetch, (struct store_use){.download_bytes = file->copy.size});
        i += count;
    }
    return r;
}

static void load(struct prefetch *prefetch) {
    struct error err = {0};
    int r = load_list(prefetch, &err);
    if (r < 0)
        remote_end(prefetch->options.remote, r, &err);
    for (size_t i = 0; i < ARRAY_SIZE(prefetch->lists); i++)
        result_files_cleanup(&prefetch->lists[i]);
    struct build_entries *entries = prefetch->options.entries;
    HOLD(&entries->mutex);
    entries->is_loading = false;
    pthread_cond_broadcast(&entries->changed);
}

/* --- The threads. */

/* A build whose hits are all prefetched asks nothing else from which to learn that. */
static void measure_distance(struct prefetch *prefetch) {
    struct remote *remote = prefetch->options.remote;
    struct reapi reapi;
    while (wait_policy_wants_samples(remote_policy(remote)) && !prefetch->is_stopping &&
           remote_begin_at_once(remote, &reapi) == 0) {
        int64_t start_ns = clock_monotonic_ns();
        if (reapi_probe(&reapi, &(struct error){0}) < 0)
            return;
        wait_policy_note_round_trip(remote_policy(remote), clock_monotonic_ns() - start_ns);
    }
}

static int take_turn(void *context, size_t index, struct error *err) {
    if (index == 0) {
        load(context);
        measure_distance(context);
    } else if (index <= DOWNLOADER_COUNT) {
        prefetch_artifacts(context);
    } else {
        prefetch_toolchain(context);
    }
    return 0;
}

static void *run(void *context) {
    struct prefetch *prefetch = context;
    parallel_for(DOWNLOADER_COUNT + 2, DOWNLOADER_COUNT + 2, take_turn, prefetch,
                 &(struct error){0});
    prefetch->has_ended = true;
    return NULL;
}

int prefetch_start(const struct prefetch_options *options, struct prefetch **ret) {
    AUTO(memory) struct prefetch *prefetch = calloc(1, sizeof(*prefetch));
    if (!prefetch)
        return -ENOMEM;
    prefetch->options = *options;
    options->entries->is_loading = true;
    options->entries->loading_end_ns = clock_monotonic_ns() + MAX_LOADING_WAIT_NS;
    int r = -pthread_create(&prefetch->thread, NULL, run, prefetch);
    if (r < 0) {
        options->entries->is_loading = false;
        return r;
    }
    *ret = MOVE(prefetch);
    return 0;
}

void prefetch_stop(struct prefetch *prefetch) {
    if (!prefetch)
        return;
    HOLD(&prefetch->options.entries->mutex);
    prefetch->is_stopping = true;
    pthread_cond_broadcast(&prefetch->options.entries->changed);
}

bool prefetch_has_ended(const struct prefetch *prefetch) {
    return !prefetch || prefetch->has_ended;
}

void prefetch_free(struct prefetch *prefetch) {
    if (!prefetch)
        return;
    prefetch_stop(prefetch);
    pthread_join(prefetch->thread, NULL);
    id_map_cleanup(&prefetch->retired);
    vector_cleanup(&prefetch->large);
    free(prefetch);
}
