/* One shared store, as one set of a launcher's variables describes it. Safe for any thread.
 *
 * After a failed look-up it is away: it is left alone, but for a probe now and then, until it
 * answers. */
#pragma once

#include "services/cache/daemon/remote/remote_connection.h"
#include "services/cache/daemon/remote/shared_batch.h"
#include "services/cache/daemon/remote/wait_policy.h"

struct remote;
int remote_new(const struct remote_settings *settings, struct remote **ret, struct error *err);
/* After its calls. Accepts NULL. */
void remote_free(struct remote *remote);
DEFINE_AUTO(remote)
/* Ends the calls under way, and fails all that follow. */
void remote_abort(struct remote *remote);

/* Prepares a run of calls that has one timeout in all. Returns -EHOSTDOWN while it is away. */
int remote_begin(struct remote *remote, struct reapi *ret, struct error *err);
/* The same, but sends nothing. The abilities are asked for in the background, and may be zero. */
int remote_begin_at_once(struct remote *remote, struct reapi *ret);
/* Fills them in, before blobs are moved. */
int remote_learn_abilities(struct remote *remote, struct reapi *reapi, struct error *err);
/* Tells how much of the timeout its first answer left. A store that is slow twice in a row
 * is away. */
void remote_note_time_left(struct remote *remote, int64_t left_ns);
/* Tells how a look-up ended. Returns whether the store is to blame, and is now away. */
bool remote_end(struct remote *remote, int result, const struct error *err);

/* What its look-ups share. */
struct wait_policy *remote_policy(struct remote *remote);
struct shared_batch *remote_batch(struct remote *remote);
/* Adds to the number of look-ups that are waiting for it, and returns the sum. */
int remote_count_lookups(struct remote *remote, int change);

/* Tells the store, in the background, that the blob is still in use. */
void remote_keep_alive(struct remote *remote, const struct blob_id *id);

/* Asks it at once; if it answers, it is no longer away. */
int remote_probe(struct remote *remote, struct error *err);
bool remote_is_away(struct remote *remote);

struct remote_status {
    char url[600];
    bool is_away;
    int64_t away_since_ns;
    struct error trouble; /* the latest */
};
void remote_read_status(struct remote *remote, struct remote_status *ret);
/* Once for each time that it goes away: sets `ret` to a notice for the user. */
bool remote_take_notice(struct remote *remote, struct error *ret);
