#include "services/cache/daemon/store/local_store.h"

#include <stdatomic.h>

#include "services/cache/action/layout.h"
#include "services/cache/daemon/store/artifact_store.h"
#include "services/cache/daemon/store/maintenance.h"
#include "services/cache/daemon/store/request_cache.h"
#include "services/cache/daemon/store/store_files.h"
#include "services/cache/daemon/store/verify.h"

struct local_store {
    int dir_fd;
    struct counters counters;
    struct request_cache *requests;
    struct maintenance *maintenance;
    _Atomic uint64_t written_bytes; /* at most, since the limit was last enforced */
};

int local_store_new(const struct local_store_options *options, struct local_store **ret) {
    AUTO(local_store) struct local_store *store = calloc(1, sizeof(*store));
    if (!store)
        return -ENOMEM;
    store->dir_fd = options->dir_fd;
    counters_load(&store->counters, store->dir_fd);
    /* What a killed daemon was writing. */
    store_files_sweep(store->dir_fd, STAGING_DIR, true, &(struct usage){0});
    int r = request_cache_new(store->dir_fd, options->max_memory_bytes, &store->requests);
    if (r < 0)
        return r;
    struct maintenance_options maintenance = {store->dir_fd, &store->counters,
                                              options->max_size_bytes, options->cold_seconds};
    r = maintenance_new(&maintenance, &store->maintenance);
    if (r < 0)
        return r;
    *ret = MOVE(store);
    return 0;
}

void local_store_free(struct local_store *store) {
    if (!store)
        return;
    maintenance_free(store->maintenance);
    local_store_save_counters(store);
    request_cache_free(store->requests);
    free(store);
}

struct counters *local_store_counters(struct local_store *store) {
    return &store->counters;
}

int local_store_save_counters(struct local_store *store) {
    return counters_save(&store->counters, store->dir_fd);
}

/* --- Entries. */

int local_store_take_entries(struct local_store *store, const struct digest *key,
                             struct entry_list **ret) {
    return request_cache_take(store->requests, key, ret);
}

void local_store_return_entries(struct local_store *store, struct entry_list *list) {
    request_cache_return(store->requests, list, false);
}

int local_store_load_entries(struct local_store *store, const struct digest *key,
                             struct entry_list **ret) {
    return entry_list_load(store->dir_fd, key, ret);
}

/* Takes the list. */
static int save_entries(struct local_store *store, struct entry_list *list) {
    AUTO(entry_list) struct entry_list *held = list;
    int64_t size = entry_list_save(store->dir_fd, list);
    if (size < 0)
        return (int)size;
    request_cache_return(store->requests, MOVE(held), true);
    store->written_bytes += (uint64_t)size;
    return 0;
}

int local_store_remove_entries(struct local_store *store, const struct digest *key,
                               struct checksum result) {
    struct entry_list *list;
    int r = request_cache_take(store->requests, key, &list);
    if (r < 0)
        return r;
    entry_list_remove(list, result);
    return save_entries(store, list);
}

int local_store_add_entry(struct local_store *store, const struct digest *key,
                          struct entry *entry) {
    AUTO(entry) struct entry *held = entry;
    struct entry_list *list;
    int r = request_cache_take(store->requests, key, &list);
    if (r < 0)
        return r;
    entry_list_add(list, MOVE(held));
    return save_entries(store, list);
}

/* --- What archives have brought. */

bool local_store_has_imported(struct local_store *store) {
    return faccessat(store->dir_fd, IMPORTED_DIR, F_OK, 0) == 0;
}

void local_store_load_imported(struct local_store *store, const struct digest *key,
                               struct imported_list *ret) {
    imported_list_load(store->dir_fd, key, ret);
}

int local_store_add_imported(struct local_store *store, const struct digest *key,
                             const struct imported_item *item) {
    int64_t size = imported_list_add(store->dir_fd, key, item);
    if (size < 0)
        return (int)size;
    store->written_bytes += (uint64_t)size;
    return 0;
}

int local_store_retire_imported(struct local_store *store, const struct digest *key) {
    return imported_list_retire(store->dir_fd, key);
}

/* --- Artifacts. */

int local_store_put_output(struct local_store *store, const struct output *output, bool may_link) {
    int r = artifact_store_put_output(store->dir_fd, output, may_link);
    store->written_bytes += output->artifact.size;
    return r;
}

int local_store_put_bytes(struct local_store *store, struct span bytes, struct artifact *ret) {
    int r = artifact_store_put_bytes(store->dir_fd, bytes, ret);
    store->written_bytes += bytes.size;
    return r;
}

int local_store_stage_artifact(struct local_store *store, struct staged_file *file) {
    return store_files_stage(store->dir_fd, file);
}

int local_store_commit_artifact(struct local_store *store, struct staged_file *file,
                                const struct artifact *artifact) {
    int r = staged_file_commit_deep(file, stored_path_of(ARTIFACTS_DIR, &artifact->digest).text);
    store->written_bytes += artifact->size;
    return r;
}

int local_store_open_artifact(struct local_store *store, const struct artifact *artifact) {
    return artifact_store_open(store->dir_fd, artifact);
}

int local_store_check_artifacts(struct local_store *store, const struct result *result) {
    struct artifact artifacts[MAX_ARTIFACTS];
    size_t count = result_list_artifacts(result, artifacts);
    for (size_t i = 0; i < count; i++) {
        int r = artifact_store_check(store->dir_fd, &artifacts[i]);
        if (r < 0)
            return r;
    }
    return 0;
}

bool local_store_has_artifact(struct local_store *store, const struct artifact *artifact) {
    struct stored_path path = stored_path_of(ARTIFACTS_DIR, &artifact->digest);
    char cold[sizeof(path.text) + sizeof(COLD_SUFFIX)];
    snprintf(cold, sizeof(cold), "%s" COLD_SUFFIX, path.text);
    return faccessat(store->dir_fd, path.text, F_OK, 0) == 0 ||
           faccessat(store->dir_fd, cold, F_OK, 0) == 0;
}

bool local_store_reuse_artifact(struct local_store *store, const struct artifact *artifact) {
    return artifact_store_reuse(store->dir_fd, artifact);
}

int local_store_unshare(struct local_store *store, const char *path) {
    return artifact_store_unshare(store->dir_fd, path);
}

void local_store_order_spare(struct local_store *store, const struct artifact *artifact) {
    maintenance_order_spare(store->maintenance, artifact);
}

/* --- Hints. */

static const char *const hint_areas[] = {
    [HINT_SIBLINGS] = SIBLINGS_DIR,
    [HINT_RETIRED] = RETIRED_DIR,
    [HINT_HISTORY] = HISTORY_DIR,
    [HINT_DIGEST] = DIGESTS_DIR,
};

void local_store_load_hints(struct local_store *store, enum hint_kind kind,
                            const struct digest *key, struct hint_list *ret) {
    hint_list_load(store->dir_fd, hint_areas[kind], key, ret);
}

void local_store_add_hint(struct local_store *store, enum hint_kind kind, const struct digest *key,
                          struct span item) {
    store->written_bytes += hint_list_add(store->dir_fd, hint_areas[kind], key, item);
}

void local_store_set_hint(struct local_store *store, enum hint_kind kind, const struct digest *key,
                          struct span item) {
    hint_list_set(store->dir_fd, hint_areas[kind], key, item);
}

/* --- Eviction. */

const char *local_store_why_too_large(struct local_store *store, uint64_t bytes) {
    return maintenance_why_too_large(store->maintenance, bytes);
}

bool local_store_has_room(struct local_store *store, uint64_t bytes) {
    return maintenance_has_room(store->maintenance, bytes);
}

void local_store_enforce_limit(struct local_store *store) {
    uint64_t bytes = atomic_exchange(&store->written_bytes, 0);
    if (bytes > 0)
        maintenance_note_growth(store->maintenance, bytes);
}

void local_store_note_use(struct local_store *store, const struct digest *key,
                          const struct result *result) {
    maintenance_note_use(store->maintenance, COMMANDS_DIR, key);
    struct artifact artifacts[MAX_ARTIFACTS];
    size_t count = result_list_artifacts(result, artifacts);
    for (size_t i = 0; i < count; i++)
        maintenance_note_use(store->maintenance, ARTIFACTS_DIR, &artifacts[i].digest);
}

/* --- The store as a whole. */

/* Entries go before their artifacts, so that none is found whose files have gone. */
static int sweep_entries(struct local_store *store, bool remove, struct store_usage *usage) {
    int r = store_files_sweep(store->dir_fd, SIBLINGS_DIR, remove, &usage->hints);
    if (r < 0)
        return r;
    r = store_files_sweep(store->dir_fd, HISTORY_DIR, remove, &usage->hints);
    if (r < 0)
        return r;
    r = store_files_sweep(store->dir_fd, RETIRED_DIR, remove, &usage->hints);
    if (r < 0)
        return r;
    r = store_files_sweep(store->dir_fd, IMPORTED_DIR, remove, &usage->imported);
    if (r < 0)
        return r;
    return store_files_sweep(store->dir_fd, COMMANDS_DIR, remove, &usage->commands);
}

static int sweep(struct local_store *store, bool remove, struct store_usage *ret) {
    *ret = (struct store_usage){0};
    int r = sweep_entries(store, remove, ret);
    if (remove)
        request_cache_clear(store->requests);
    if (r < 0)
        return r;
    r = store_files_sweep(store->dir_fd, ARTIFACTS_DIR, remove, &ret->artifacts);
    if (r < 0)
        return r;
    return store_files_sweep(store->dir_fd, SPARES_DIR, remove, &ret->spares);
}

int local_store_measure(struct local_store *store, struct store_usage *ret) {
    return sweep(store, false, ret);
}

int local_store_clear(struct local_store *store, struct store_usage *ret) {
    return sweep(store, true, ret);
}

int local_store_verify(struct local_store *store, struct verify_report *ret) {
    int r = verify_store(store->dir_fd, ret);
    request_cache_clear(store->requests);
    return r;
}
