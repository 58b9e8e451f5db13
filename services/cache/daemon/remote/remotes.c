#include "services/cache/daemon/remote/remotes.h"

#include "libs/base/lock.h"
#include "libs/base/mask.h"
#include "libs/base/text.h"
#include "services/cache/daemon/remote/command_writer.h"
#include "services/cache/daemon/remote/near_matches.h"
#include "services/cache/daemon/remote/remote_builds.h"
#include "services/cache/daemon/remote/remote_entry.h"
#include "services/cache/daemon/remote/remote_fetch.h"
#include "services/cache/daemon/remote/retired_keys.h"
#include "services/cache/daemon/validate/environment.h"

/* A flush waits no longer than this for what only explains misses. */
#define MAX_COMMAND_FLUSH_NS (10 * NS_PER_SECOND)

/* One set of settings in use. Zero is a free slot. */
struct slot {
    struct remotes *remotes;
    struct digest identity;
    struct digest identity_without_secrets; /* set once a build has named it */
    struct remote *remote;
    struct uploader *uploader;
    struct remote_builds *builds;
    struct near_matches *near_matches;
    struct command_writer *command_writer;
    unsigned user_count;
    int64_t used_ns;
};

struct remotes {
    struct entry_source source;
    struct local_store *store;
    const struct validator *validator;
    pthread_mutex_t mutex;
    struct slot slots[MAX_REMOTES];
};

static void clear_slot(struct slot *slot) {
    if (slot->remote)
        remote_abort(slot->remote);
    uploader_free(slot->uploader);
    remote_builds_free(slot->builds);
    near_matches_free(slot->near_matches);
    command_writer_free(slot->command_writer);
    remote_free(slot->remote);
    *slot = (struct slot){0};
}

void remotes_free(struct remotes *remotes) {
    for (size_t i = 0; remotes && i < MAX_REMOTES; i++)
        clear_slot(&remotes->slots[i]);
    free(remotes);
}

static bool is_unused(const struct slot *slot) {
    if (slot->user_count > 0)
        return false;
    return remote_is_away(slot->remote) ||
           (uploader_pending_count(slot->uploader) == 0 && !remote_builds_are_busy(slot->builds));
}

/* That of these settings; else the one unused for longest. An expired token's uploads never end. */
static struct slot *choose_slot(struct remotes *remotes, const struct digest *identity) {
    struct slot *oldest = NULL;
    for (struct slot *slot = remotes->slots; slot < remotes->slots + MAX_REMOTES; slot++) {
        if (slot->remote && digest_equal(&slot->identity, identity))
            return slot;
        bool is_idle = !slot->remote || is_unused(slot);
        if (is_idle && (!oldest || slot->used_ns < oldest->used_ns))
            oldest = slot;
    }
    return oldest;
}

static int open_slot(struct slot *slot, const struct remote_settings *settings, struct error *err) {
    int r = remote_new(settings, &slot->remote, err);
    if (r < 0)
        return r;
    r = near_matches_new(slot->remote, &slot->near_matches);
    if (r < 0)
        return r;
    r = command_writer_new(slot->remote, &slot->command_writer);
    if (r < 0)
        return r;
    struct uploader_options options = {slot->remotes->store, slot->remotes->validator,
                                       slot->remote};
    r = uploader_new(&options, &slot->uploader);
    if (r < 0)
        return r;
    return remote_builds_new(&options, slot->uploader, &slot->builds);
}

/* With the mutex held. On failure the slot stays as it was. */
static int fill_slot(struct remotes *remotes, struct slot *slot,
                     const struct remote_settings *settings, struct error *err) {
    struct slot opened = {remotes, .identity = settings->identity};
    int r = open_slot(&opened, settings, err);
    if (r < 0) {
        clear_slot(&opened);
        return r;
    }
    clear_slot(slot);
    *slot = opened;
    return 0;
}

/* AUTO(slot) gives it back. */
static int take(struct remotes *remotes, const struct remote_settings *settings, struct slot **ret,
                struct error *err) {
    HOLD(&remotes->mutex);
    struct slot *slot = choose_slot(remotes, &settings->identity);
    if (!slot) {
        error_set(err, -EBUSY, "%d other stores or tokens are in use", MAX_REMOTES);
        return -EBUSY;
    }
    if (!slot->remote || !digest_equal(&slot->identity, &settings->identity)) {
        int r = fill_slot(remotes, slot, settings, err);
        if (r < 0)
            return r;
    }
    slot->user_count++;
    slot->used_ns = clock_monotonic_ns();
    *ret = slot;
    return 0;
}

static struct slot *take_at(struct remotes *remotes, size_t index) {
    HOLD(&remotes->mutex);
    struct slot *slot = &remotes->slots[index];
    slot->user_count += slot->remote != NULL;
    return slot->remote ? slot : NULL;
}

static void slot_cleanup(struct slot **taken) {
    if (*taken) {
        HOLD(&(*taken)->remotes->mutex);
        (*taken)->user_count--;
    }
}

/* A build that clears its environment keeps its settings, but for the secrets. */
static struct slot *take_of_build(struct remotes *remotes, const struct remote_settings *settings,
                                  const struct query *query) {
    HOLD(&remotes->mutex);
    for (struct slot *slot = remotes->slots; slot < remotes->slots + MAX_REMOTES; slot++) {
        if (!slot->remote || !digest_equal(&slot->identity_without_secrets, &settings->identity))
            continue;
        AUTO(build_entries_loan)
        struct build_entries *build = remote_builds_borrow(slot->builds, query);
        slot->user_count += build != NULL;
        if (build)
            return slot;
    }
    return NULL;
}

static void note_identity_without_secrets(struct slot *slot, struct span environment) {
    AUTO(buffer) struct buffer plain = {0};
    for (const char *entry = NULL; (entry = strings_next(environment, entry));) {
        AUTO(memory) char *masked = mask_copy(NULL, entry);
        if (masked && strcmp(masked, entry) == 0)
            buffer_append(&plain, entry, strlen(entry) + 1);
    }
    struct remote_settings settings;
    if (plain.failed || remote_settings_read(buffer_span(&plain), &settings, NULL) < 0)
        return;
    HOLD(&slot->remotes->mutex);
    slot->identity_without_secrets = settings.identity;
}

static int skip_lookup(struct remotes *remotes, struct lookup *lookup, int code) {
    if (!lookup->notice->message[0])
        error_set(lookup->notice, code, "%s", error_text(NULL, code));
    counters_add(local_store_counters(remotes->store), &(struct tally){.remote_skipped_count = 1});
    return 0;
}

static int remote_lookup(struct entry_source *source, struct lookup *lookup) {
    struct remotes *remotes = (struct remotes *)source;
    struct remote_settings settings;
    int r = remote_settings_read(lookup->search->query.environment, &settings, lookup->notice);
    if (r < 0)
        return skip_lookup(remotes, lookup, r);
    if (!settings.url)
        return 0;
    AUTO(slot) struct slot *slot = take_of_build(remotes, &settings, &lookup->search->query);
    r = slot ? 0 : take(remotes, &settings, &slot, lookup->notice);
    if (r < 0)
        return skip_lookup(remotes, lookup, r);
    AUTO(build_entries_loan)
    struct build_entries *build = remote_builds_borrow(slot->builds, &lookup->search->query);
    if (remote_fetch(slot->remote, build, remotes->store, remotes->validator, lookup))
        return 1;
    remote_take_notice(slot->remote, lookup->notice);
    return 0;
}

/* NULL if the query names no shared store. */
static struct slot *take_for(struct remotes *remotes, const struct query *query,
                             bool *ret_is_read_only) {
    struct remote_settings settings;
    if (remote_settings_read(query->environment, &settings, NULL) < 0 || !settings.url)
        return NULL;
    if (ret_is_read_only)
        *ret_is_read_only = settings.is_read_only;
    struct slot *slot = take_of_build(remotes, &settings, query);
    if (!slot)
        take(remotes, &settings, &slot, NULL);
    return slot;
}

static void add_to_build(const struct slot *slot, const struct query *query,
                         const struct entry_use *use, bool has_run) {
    AUTO(build_entries_loan)
    struct build_entries *build = remote_builds_borrow(slot->builds, query);
    if (build)
        build_entries_note_local(build, use, has_run);
}

static int remote_publish(struct entry_source *source, struct publication *publication) {
    struct remotes *remotes = (struct remotes *)source;
    if (publication->kind == PUBLICATION_IMPORT)
        return 0;
    const struct search *search = publication->search;
    bool is_read_only = false;
    AUTO(slot) struct slot *slot = take_for(remotes, &search->query, &is_read_only);
    if (!slot)
        return 0;
    bool is_proof = publication->kind == PUBLICATION_PROVEN_IMPORT;
    if (!is_proof)
        wait_policy_note_run(remote_policy(slot->remote), search, publication->result->compile_ns,
                             true);
    if (!shared_name_is_set(&publication->shared)) {
        counters_add(local_store_counters(remotes->store),
                     &(struct tally){.remote_kept_local_count = !is_proof && !is_read_only});
        return 0;
    }
    struct upload upload = {{publication->key, publication->identity, publication->shared},
                            is_proof};
    add_to_build(slot, &search->query, &upload.use, true);
    if (is_read_only)
        return 0;
    uploader_add(slot->uploader, &upload);
    /* To explain the miss of so short a command is not worth its calls. */
    int64_t distance_ns = wait_policy_distance_ns(remote_policy(slot->remote));
    if (!is_proof && publication->result->compile_ns >= (uint64_t)distance_ns)
        command_writer_add(slot->command_writer, search);
    return 0;
}

static void note_use(struct entry_source *source, const struct query *query,
                     const struct entry_use *use) {
    if (!query->command_id || !shared_name_is_set(&use->shared))
        return;
    AUTO(slot) struct slot *slot = take_for((struct remotes *)source, query, NULL);
    if (slot)
        add_to_build(slot, query, use, false);
}

struct retirement {
    struct upload_task task;
    struct digest key;
};

static int retire(struct upload_task *task, struct reapi *reapi, struct error *err) {
    return retired_keys_add(reapi, &((struct retirement *)task)->key, err);
}

static void free_retirement(struct upload_task *task) {
    free(task);
}

void remotes_retire(struct remotes *remotes, const struct search *search) {
    struct digest key = remote_key_of(remotes->validator, search);
    local_store_set_hint(remotes->store, HINT_RETIRED, &key, span_of_text("audit"));
    bool is_read_only = false;
    AUTO(slot) struct slot *slot = take_for(remotes, &search->query, &is_read_only);
    struct retirement *retirement =
        slot && !is_read_only && !search->is_read_only ? malloc(sizeof(*retirement)) : NULL;
    if (!retirement)
        return;
    *retirement = (struct retirement){{retire, free_retirement}, key};
    uploader_add_task(slot->uploader, &retirement->task);
}

int remotes_begin_build(struct remotes *remotes, const struct build_notice *notice,
                        struct error *err) {
    /* The first command tells what is wrong with the settings. */
    AUTO(slot)
    struct slot *slot =
        take_for(remotes, &(struct query){.environment = notice->environment}, NULL);
    if (!slot)
        return 0;
    note_identity_without_secrets(slot, notice->environment);
    return remote_builds_begin(slot->builds, notice, err);
}

void remotes_end_build(struct remotes *remotes, const struct build_notice *notice) {
    bool is_read_only = false;
    AUTO(slot)
    struct slot *slot =
        take_for(remotes, &(struct query){.environment = notice->environment}, &is_read_only);
    if (!slot)
        return;
    is_read_only |= text_is_on(environment_value(notice->environment, "KILN_READ_ONLY"));
    remote_builds_end(slot->builds, notice->directory, !is_read_only);
}

void remotes_ask_why(struct remotes *remotes, const struct search *search) {
    AUTO(slot) struct slot *slot = take_for(remotes, &search->query, NULL);
    if (slot)
        near_matches_ask(slot->near_matches, search);
}

void remotes_log_miss(struct remotes *remotes, const struct search *search, struct miss_log *log,
                      struct miss *miss, const struct result *result) {
    AUTO(slot)
    struct slot *slot =
        miss->cause.kind == CAUSE_FIRST_SEEN ? take_for(remotes, &search->query, NULL) : NULL;
    if (slot)
        near_matches_log_miss(slot->near_matches, search, log, miss, result);
    else
        miss_log_add(log, miss, result);
}

int remotes_new(struct local_store *store, const struct validator *validator,
                struct remotes **ret) {
    struct remotes *remotes = malloc(sizeof(*remotes));
    if (!remotes)
        return -ENOMEM;
    *remotes =
        (struct remotes){{.find = remote_lookup, .publish = remote_publish, .note_use = note_use},
                         store,
                         validator,
                         .mutex = PTHREAD_MUTEX_INITIALIZER};
    *ret = remotes;
    return 0;
}

struct entry_source *remotes_source(struct remotes *remotes) {
    return &remotes->source;
}

void remotes_flush(struct remotes *remotes, int64_t deadline_ns, struct flush_report *report) {
    report->pending_count = 0;
    report->is_under_way = false;
    for (size_t i = 0; i < MAX_REMOTES; i++) {
        AUTO(slot) struct slot *slot = take_at(remotes, i);
        if (!slot)
            continue;
        uploader_flush(slot->uploader, deadline_ns, report);
        if (uploader_pending_count(slot->uploader) == 0 && !remote_is_away(slot->remote) &&
            command_writer_flush(slot->command_writer, deadline_ns))
            report->is_under_way |= clock_monotonic_ns() - report->start_ns < MAX_COMMAND_FLUSH_NS;
    }
}

size_t remotes_list(struct remotes *remotes, struct remote_row *ret) {
    size_t count = 0;
    for (size_t i = 0; i < MAX_REMOTES; i++) {
        AUTO(slot) struct slot *slot = take_at(remotes, i);
        if (!slot)
            continue;
        remote_builds_are_busy(slot->builds);
        remote_read_status(slot->remote, &ret[count].status);
        ret[count++].pending_count = uploader_pending_count(slot->uploader);
    }
    return count;
}

bool remotes_are_busy(struct remotes *remotes) {
    struct remote_row rows[MAX_REMOTES];
    size_t count = remotes_list(remotes, rows);
    for (size_t i = 0; i < count; i++)
        if (rows[i].pending_count > 0 && !rows[i].status.is_away)
            return true;
    return false;
}
