/* The shared stores that are in use, each with all that works for it. Safe for any thread. */
#pragma once

#include "services/cache/daemon/remote/command_writer.h"
#include "services/cache/daemon/remote/near_matches.h"
#include "services/cache/daemon/remote/remote_builds.h"

enum {
    /* At a time. One that is not in use makes way for a new one. */
    MAX_REMOTES = 16,
};

/* One set of settings in use. Zero is a free slot. */
struct slot {
    struct slots *slots;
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

/* Set the first three, and leave the rest zero. */
struct slots {
    struct local_store *store;
    const struct validator *validator;
    pthread_mutex_t mutex;
    struct slot items[MAX_REMOTES];
};

void slots_cleanup(struct slots *slots);

/* AUTO(slot) gives back what these two give. The second returns NULL for a free slot. */
int slots_take(struct slots *slots, const struct remote_settings *settings,
               const struct query *query, struct slot **ret, struct error *err);
struct slot *slots_take_at(struct slots *slots, size_t index);
void slot_cleanup(struct slot **taken);

/* A build with these variables begins. Its commands get this slot even if they lose the secrets. */
void slot_note_build(struct slot *slot, struct span environment);
