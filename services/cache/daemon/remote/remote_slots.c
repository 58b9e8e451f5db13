#include "services/cache/daemon/remote/remote_slots.h"

#include "libs/base/lock.h"
#include "libs/base/mask.h"
#include "libs/base/text.h"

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

void slots_cleanup(struct slots *slots) {
    for (size_t i = 0; i < MAX_REMOTES; i++)
        clear_slot(&slots->items[i]);
}

static bool is_unused(const struct slot *slot) {
    if (slot->user_count > 0)
        return false;
    return remote_is_away(slot->remote) ||
           (uploader_pending_count(slot->uploader) == 0 && !remote_builds_are_busy(slot->builds));
}

/* That of these settings; else the one unused for longest. An expired token's uploads never end. */
static struct slot *choose_slot(struct slots *slots, const struct digest *identity) {
    struct slot *oldest = NULL;
    for (struct slot *slot = slots->items; slot < slots->items + MAX_REMOTES; slot++) {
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
    struct uploader_options options = {slot->slots->store, slot->slots->validator, slot->remote};
    r = uploader_new(&options, &slot->uploader);
    if (r < 0)
        return r;
    return remote_builds_new(&options, slot->uploader, &slot->builds);
}

/* With the mutex held. On failure the slot stays as it was. */
static int fill_slot(struct slots *slots, struct slot *slot, const struct remote_settings *settings,
                     struct error *err) {
    struct slot opened = {slots, .identity = settings->identity};
    int r = open_slot(&opened, settings, err);
    if (r < 0) {
        clear_slot(&opened);
        return r;
    }
    clear_slot(slot);
    *slot = opened;
    return 0;
}

static int take_own(struct slots *slots, const struct remote_settings *settings, struct slot **ret,
                    struct error *err) {
    HOLD(&slots->mutex);
    struct slot *slot = choose_slot(slots, &settings->identity);
    if (!slot) {
        error_set(err, -EBUSY, "%d other stores or tokens are in use", MAX_REMOTES);
        return -EBUSY;
    }
    if (!slot->remote || !digest_equal(&slot->identity, &settings->identity)) {
        int r = fill_slot(slots, slot, settings, err);
        if (r < 0)
            return r;
    }
    slot->user_count++;
    slot->used_ns = clock_monotonic_ns();
    *ret = slot;
    return 0;
}

struct slot *slots_take_at(struct slots *slots, size_t index) {
    HOLD(&slots->mutex);
    struct slot *slot = &slots->items[index];
    slot->user_count += slot->remote != NULL;
    return slot->remote ? slot : NULL;
}

void slot_cleanup(struct slot **taken) {
    if (*taken) {
        HOLD(&(*taken)->slots->mutex);
        (*taken)->user_count--;
    }
}

/* A build that clears its environment keeps its settings, but for the secrets. */
static struct slot *take_of_build(struct slots *slots, const struct remote_settings *settings,
                                  const struct query *query) {
    HOLD(&slots->mutex);
    for (struct slot *slot = slots->items; slot < slots->items + MAX_REMOTES; slot++) {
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

int slots_take(struct slots *slots, const struct remote_settings *settings,
               const struct query *query, struct slot **ret, struct error *err) {
    *ret = take_of_build(slots, settings, query);
    return *ret ? 0 : take_own(slots, settings, ret, err);
}

void slot_note_build(struct slot *slot, struct span environment) {
    AUTO(buffer) struct buffer plain = {0};
    for (const char *entry = NULL; (entry = strings_next(environment, entry));) {
        AUTO(memory) char *masked = mask_copy(NULL, entry);
        if (masked && strcmp(masked, entry) == 0)
            buffer_append(&plain, entry, strlen(entry) + 1);
    }
    struct remote_settings settings;
    if (plain.failed || remote_settings_read(buffer_span(&plain), &settings, NULL) < 0)
        return;
    HOLD(&slot->slots->mutex);
    slot->identity_without_secrets = settings.identity;
}
