#include "services/cache/daemon/remote/remotes.h"

#include "libs/base/clock.h"
#include "libs/base/text.h"
#include "services/cache/daemon/remote/remote_entry.h"
#include "services/cache/daemon/remote/remote_fetch.h"
#include "services/cache/daemon/remote/retired_keys.h"
#include "services/cache/daemon/validate/environment.h"

/* A flush waits no longer than this for what only explains misses. */
#define MAX_COMMAND_FLUSH_NS (10 * NS_PER_SECOND)

struct remotes {
    struct entry_source source;
    struct local_store *store;
    const struct validator *validator;
    struct slots slots;
};

void remotes_free(struct remotes *remotes) {
    if (remotes)
        slots_cleanup(&remotes->slots);
    free(remotes);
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
    AUTO(slot) struct slot *slot = NULL;
    r = slots_take(&remotes->slots, &settings, &lookup->search->query, &slot, lookup->notice);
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
    struct slot *slot = NULL;
    slots_take(&remotes->slots, &settings, query, &slot, NULL);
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
    slot_note_build(slot, notice->environment);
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
                         .slots = {store, validator, .mutex = PTHREAD_MUTEX_INITIALIZER}};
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
        AUTO(slot) struct slot *slot = slots_take_at(&remotes->slots, i);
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
        AUTO(slot) struct slot *slot = slots_take_at(&remotes->slots, i);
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
