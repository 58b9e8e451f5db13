#include "services/heap/storage/profiles.h"

#include "libs/heap_ledger/session.h"
#include "services/heap/storage/sessions.h"

#define VERSION_DIR "heap/v1"
#define PROCESSES "processes"
#define STACKS "stacks"

static const struct stores_layout layout = {VERSION_DIR, "profiles", VERSION_DIR};

static struct blob_key stacks_key(const struct profile *profile, const HEAP(Process) * process) {
    char name[2 * sizeof(struct time_id)];
    snprintf(name, sizeof(name), "%s-%s", profile->id.text, process->id);
    return blob_key_of(STACKS, name);
}

/* --- Reading stored objects. */

static int read_summary(struct profiles *profiles, const char *id, struct profile *ret,
                        struct error *err) {
    AUTO(buffer) struct buffer object = {0};
    int r = catalog_read_summary(profiles->catalog, id, &object, err);
    if (r < 0)
        return r;
    return profile_decode(buffer_span(&object), ret, err);
}

static int read_processes(struct profiles *profiles, const char *id, struct profile *ret,
                          struct error *err) {
    AUTO(buffer) struct buffer object = {0};
    int r = blobstore_read(profiles->stores.durable, blob_key_of(PROCESSES, id).text, buffer_sink,
                           &object, err);
    if (r < 0)
        return r;
    return profile_decode(buffer_span(&object), ret, err);
}

static int read_stacks(struct profiles *profiles, const struct profile *profile,
                       const HEAP(Process) * process, struct stacks *ret, struct error *err) {
    AUTO(buffer) struct buffer object = {0};
    int r = blobstore_read(profiles->stores.durable, stacks_key(profile, process).text, buffer_sink,
                           &object, err);
    if (r < 0)
        return r;
    return stacks_decode(buffer_span(&object), ret, err);
}

/* --- The catalog. */

/* A profile ages from its end. */
static int read_facts(void *profiles, const char *id, struct catalog_facts *ret,
                      struct error *err) {
    AUTO(profile) struct profile profile = {0};
    int r = read_summary(profiles, id, &profile, err);
    if (r != 0)
        return error_wrap(err, r, "profile %s", id);
    const HEAP(Profile) *summary = profile.summary;
    uint64_t end_ns = sum_of((uint64_t)summary->start_unix_ns, summary->duration_ns);
    *ret = (struct catalog_facts){end_ns < INT64_MAX ? (int64_t)end_ns : INT64_MAX,
                                  summary->size_bytes};
    return 0;
}

static int remove_parts(void *context, const char *id, struct error *err) {
    struct profiles *profiles = context;
    struct blobstore *store = profiles->stores.durable;
    AUTO(profile) struct profile profile = {0};
    bool has_processes = read_processes(profiles, id, &profile, NULL) == 0;
    for (size_t i = 0; has_processes && i < profile.processes.count; i++) {
        const HEAP(Process) *process = profile.processes.items[i];
        if (process->stack_count == 0)
            continue;
        int r = store->remove(store, stacks_key(&profile, process).text, err);
        if (r < 0)
            return r;
    }
    return store->remove(store, blob_key_of(PROCESSES, id).text, err);
}

static int list_sessions(void *context, time_id_list *ids) {
    const struct profiles *profiles = context;
    return sessions_list(profiles->sessions_dir, ids);
}

static const struct catalog_kind profile_kind = {
    .noun = "profile",
    .list_command = "kiln heap list",
    .list_method = "ListProfiles",
    .empty_message = "there are no profiles yet; make one with `kiln heap run -- COMMAND`",
    .part_area = PROCESSES,
    .read_facts = read_facts,
    .remove_parts = remove_parts,
    .list_pending = list_sessions,
};

int profiles_init(struct profiles *profiles, const struct profiles_options *options,
                  struct error *err) {
    profiles->options = options;
    int r = stores_open(&profiles->stores, &options->stores, &layout, err);
    if (r < 0)
        return r;
    r = path_format(profiles->sessions_dir, "%s/" HEAP_SESSIONS_DIR, options->stores.dir);
    if (r < 0)
        return r;
    struct catalog_options catalog = {
        .kind = &profile_kind,
        .context = profiles,
        .store = profiles->stores.durable,
        .retention = options->retention,
        .expired_count = &profiles->counters.expired_profile_count,
    };
    r = catalog_new(&catalog, &profiles->catalog);
    if (r < 0)
        return r;
    struct symbolizer_options symbolizer = {
        .dir = profiles->stores.dir,
        .cache = profiles->stores.cache,
        .debug_dirs = &options->debug_dirs,
        .built_count = &profiles->counters.built_index_count,
    };
    return symbolizer_new(&symbolizer, &profiles->symbolizer);
}

void profiles_cleanup(struct profiles *profiles) {
    catalog_free(profiles->catalog);
    symbolizer_free(profiles->symbolizer);
    stores_cleanup(&profiles->stores);
}

/* --- Opening. Sessions are tried first, as a profile moves from there to the store. */

struct open_request {
    struct profiles *profiles;
    bool with_processes;
    struct profile *profile;
};

static int open_stored(const struct open_request *request, const char *id, struct error *err) {
    if (!request->with_processes)
        return read_summary(request->profiles, id, request->profile, err);
    AUTO(profile) struct profile head = {0};
    int r = read_summary(request->profiles, id, &head, err);
    if (r != 0)
        return r;
    r = read_processes(request->profiles, id, request->profile, err);
    if (r != 0)
        return r;
    request->profile->summary->size_bytes = head.summary->size_bytes;
    return 0;
}

static int open_session_or_stored(const struct open_request *request, const char *id,
                                  struct error *err) {
    struct profiles *profiles = request->profiles;
    int r = session_open(profiles->sessions_dir, id, request->profile, err);
    /* A session that is being removed would look smaller than it was. */
    bool is_superseded = r == 0 && !request->profile->summary->is_live &&
                         catalog_contains(profiles->catalog, id, NULL) > 0;
    if (r != -ENOENT && !is_superseded)
        return r;
    profile_cleanup(request->profile);
    *err = (struct error){0};
    return open_stored(request, id, err);
}

static int open_by_id(void *context, const struct time_id *id, struct error *err) {
    const struct open_request *request = context;
    struct error own = {0};
    int r = open_session_or_stored(request, id->text, &own);
    if (r == 0)
        return 0;
    profile_cleanup(request->profile);
    return error_set(err, r, "profile %s: %s", id->text, error_text(&own, r));
}

int profiles_open(struct profiles *profiles, const char *id, bool with_processes,
                  struct profile *ret, struct error *err) {
    struct open_request request = {profiles, with_processes, ret};
    return catalog_find(profiles->catalog, id, open_by_id, &request, err);
}

static int load_ledger(struct profiles *profiles, struct profile *profile, HEAP(Process) * process,
                       struct stacks *ret) {
    AUTO(buffer) struct buffer ledger = {0};
    int r = session_read_ledger(profile, process->id, MAX_LEDGER_BYTES, &ledger);
    if (r < 0)
        return r;
    return process_read_stacks(buffer_span(&ledger), profiles->symbolizer, &profile->arena, process,
                               ret);
}

int profiles_load(struct profiles *profiles, struct profile *profile, HEAP(Process) * process,
                  struct stacks *ret, struct error *err) {
    bool was_in_session = *profile->session != '\0';
    if (was_in_session) {
        int r = load_ledger(profiles, profile, process, ret);
        if (r != -ENOENT)
            return r;
    } else if (process->stack_count == 0) {
        return 0;
    }
    struct error own = {0};
    int r = read_stacks(profiles, profile, process, ret, &own);
    /* If it was stored meanwhile, the lack of an object means that it has no stacks. */
    if (r == 0 || (r == -ENOENT && was_in_session))
        return 0;
    return error_set(err, r, "profile %s, process %u: %s", profile->id.text, process->pid,
                     error_text(&own, r));
}

/* --- Writing. */

int profiles_put_stacks(struct profiles *profiles, struct profile *profile,
                        const HEAP(Process) * process, struct span object, struct error *err) {
    profile->summary->size_bytes += object.size;
    return blobstore_put(profiles->stores.durable, stacks_key(profile, process).text, object, err);
}

int profiles_put_processes(struct profiles *profiles, struct profile *profile, struct error *err) {
    AUTO(buffer) struct buffer object = {0};
    int r = profile_encode(profile->summary, profile->processes.items, profile->processes.count,
                           &object);
    if (r < 0)
        return r;
    profile->summary->size_bytes += object.size;
    return blobstore_put(profiles->stores.durable, blob_key_of(PROCESSES, profile->id.text).text,
                         buffer_span(&object), err);
}

int profiles_put_summary(struct profiles *profiles, const struct profile *profile,
                         struct error *err) {
    AUTO(buffer) struct buffer object = {0};
    int r = profile_encode(profile->summary, NULL, 0, &object);
    if (r < 0)
        return r;
    return catalog_add(profiles->catalog, &profile->id, buffer_span(&object), err);
}
