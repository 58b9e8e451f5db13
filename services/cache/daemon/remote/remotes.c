#include "services/cache/daemon/remote/remotes.h"

#include "libs/base/lock.h"
#include "libs/base/sha256.h"
#include "services/cache/action/output_allowlist.h"
#include "services/cache/daemon/remote/remote_entry.h"

/* Zero is a free place. */
struct member {
    struct farm *farm;
    struct digest identity;
    struct remote *remote;
    struct uploader *uploader;
    unsigned user_count;
    int64_t used_ns;
};

struct farm {
    struct farm_options options;
    pthread_mutex_t mutex;
    struct member members[MAX_REMOTES];
};

int farm_new(const struct farm_options *options, struct farm **ret) {
    struct farm *farm = malloc(sizeof(*farm));
    if (!farm)
        return -ENOMEM;
    *farm = (struct farm){*options, .mutex = PTHREAD_MUTEX_INITIALIZER};
    *ret = farm;
    return 0;
}

static void vacate(struct member *member) {
    uploader_free(member->uploader);
    remote_free(member->remote);
    *member = (struct member){0};
}

void farm_free(struct farm *farm) {
    for (size_t i = 0; farm && i < MAX_REMOTES; i++)
        vacate(&farm->members[i]);
    free(farm);
}

/* That of these settings; else the one unused for longest. An expired token's uploads never end. */
static struct member *choose_place(struct farm *farm, const struct digest *identity) {
    struct member *oldest = NULL;
    for (struct member *member = farm->members; member < farm->members + MAX_REMOTES; member++) {
        if (member->remote && digest_equal(&member->identity, identity))
            return member;
        bool is_idle = !member->remote ||
                       (member->user_count == 0 && (uploader_pending_count(member->uploader) == 0 ||
                                                    remote_is_away(member->remote)));
        if (is_idle && (!oldest || member->used_ns < oldest->used_ns))
            oldest = member;
    }
    return oldest;
}

static int take(struct farm *farm, const struct remote_settings *settings, struct member **ret,
                struct error *err) {
    HOLD(&farm->mutex);
    struct member *member = choose_place(farm, &settings->identity);
    if (!member) {
        error_set(err, -EBUSY, "%d other stores or tokens are in use", MAX_REMOTES);
        return -EBUSY;
    }
    if (!member->remote || !digest_equal(&member->identity, &settings->identity)) {
        AUTO(remote) struct remote *remote = NULL;
        struct uploader *uploader = NULL;
        int r = remote_new(settings, &remote, err);
        const struct farm_options *options = &farm->options;
        if (r < 0 ||
            (r = uploader_new(&(struct uploader_options){options->dir_fd, options->validator,
                                                         options->counters, remote},
                              &uploader)) != 0)
            return r;
        vacate(member);
        *member = (struct member){farm, settings->identity, MOVE(remote), .uploader = uploader};
    }
    member->user_count++;
    member->used_ns = clock_monotonic_ns();
    *ret = member;
    return 0;
}

static struct member *take_at(struct farm *farm, size_t index) {
    HOLD(&farm->mutex);
    struct member *member = &farm->members[index];
    member->user_count += member->remote != NULL;
    return member->remote ? member : NULL;
}

static void member_cleanup(struct member **taken) {
    if (*taken) {
        HOLD(&(*taken)->farm->mutex);
        (*taken)->user_count--;
    }
}

struct entry *remote_lookup(struct farm *farm, const struct adopter *adopter,
                            struct error *notice) {
    struct remote_settings settings;
    AUTO(member) struct member *member = NULL;
    int r = remote_settings_read(adopter->search->query.environment, &settings, notice);
    if (r == 0 && !settings.url)
        return NULL;
    if (r == 0)
        r = take(farm, &settings, &member, notice);
    if (!member) {
        if (!notice->message[0])
            error_set(notice, r, "%s", error_text(NULL, r));
        counters_add(farm->options.counters, &(struct tally){.remote_skipped_count = 1});
        return NULL;
    }
    struct tally tally = {0};
    struct entry *entry = remote_fetch(member->remote, adopter, farm->options.maintenance, &tally);
    counters_add(farm->options.counters, &tally);
    if (!entry)
        remote_take_news(member->remote, notice);
    return entry;
}

/* An entry that depends on the whole environment would match nowhere else, and its checksums of the
 * values, which may be secrets, can be undone. */
static bool may_leave(const struct search *search, const struct result *result,
                      unsigned conditions) {
    size_t count = 0;
    while (count < result->output_count &&
           output_allowlist_contains(search->output_allowlist, &result->outputs[count]))
        count++;
    return count == result->output_count && !(conditions & 1U << CONDITION_ENVIRONMENT);
}

static void offer(struct farm *farm, const struct search *search, const struct result *result,
                  const struct digest *identity, unsigned conditions, bool is_proof) {
    struct remote_settings settings;
    if (remote_settings_read(search->query.environment, &settings, NULL) < 0 || !settings.url ||
        settings.is_read_only)
        return;
    if (!may_leave(search, result, conditions)) {
        counters_add(farm->options.counters, &(struct tally){.remote_kept_local_count = !is_proof});
        return;
    }
    AUTO(member) struct member *member = NULL;
    take(farm, &settings, &member, NULL);
    if (member)
        uploader_add(member->uploader,
                     &(struct publication){sha256_of(search->query.command), *identity,
                                           remote_key_of(farm->options.validator, search),
                                           is_proof});
}

void remote_publish(struct farm *farm, const struct search *search, const struct result *result,
                    const struct digest *identity, unsigned conditions) {
    offer(farm, search, result, identity, conditions, false);
}

/* An entry that depends on the whole environment never moves. */
void remote_publish_proof(struct farm *farm, const struct search *search,
                          const struct result *result, const struct digest *identity) {
    offer(farm, search, result, identity, 0, true);
}

void farm_flush(struct farm *farm, int64_t deadline_ns, struct flush_report *report) {
    report->pending_count = 0;
    report->is_under_way = false;
    for (size_t i = 0; i < MAX_REMOTES; i++) {
        AUTO(member) struct member *member = take_at(farm, i);
        if (member)
            uploader_flush(member->uploader, deadline_ns, report);
    }
}

size_t farm_list(struct farm *farm, struct farm_row *ret) {
    size_t count = 0;
    for (size_t i = 0; i < MAX_REMOTES; i++) {
        AUTO(member) struct member *member = take_at(farm, i);
        if (!member)
            continue;
        remote_read_status(member->remote, &ret[count].status);
        ret[count++].pending_count = uploader_pending_count(member->uploader);
    }
    return count;
}

bool farm_is_busy(struct farm *farm) {
    struct farm_row rows[MAX_REMOTES];
    size_t count = farm_list(farm, rows);
    while (count > 0 && (rows[count - 1].pending_count == 0 || rows[count - 1].status.is_away))
        count--;
    return count > 0;
}
