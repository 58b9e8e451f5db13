/* The source of entries in the shared stores that this daemon's launchers have named.
 *
 * A store's settings come with each command, and not with the daemon's start: a daemon outlives
 * shells and CI jobs, and would keep the first one's store and token. So one daemon serves builds
 * with different stores, tokens, or none. Safe for any thread. */
#pragma once

#include "services/cache/daemon/entry_source.h"
#include "services/cache/daemon/explain/miss_log.h"
#include "services/cache/daemon/remote/remote_slots.h"

struct remotes;
/* The store and the validator must outlive it. */
int remotes_new(struct local_store *store, const struct validator *validator, struct remotes **ret);
/* Accepts NULL. */
void remotes_free(struct remotes *remotes);

/* It finds as remote_fetch.h says, and publishes in the background (uploader.h). */
struct entry_source *remotes_source(struct remotes *remotes);

/* An audit has found the command's hit wrong. This machine takes no more entries for it from a
 * shared store, and removes them there if it may write (retired_keys.h). */
void remotes_retire(struct remotes *remotes, const struct search *search);

/* See remote_builds.h. */
int remotes_begin_build(struct remotes *remotes, const struct build_notice *notice,
                        struct error *err);
void remotes_end_build(struct remotes *remotes, const struct build_notice *notice);

/* For a miss that nothing explains: starts to look for a near match, as near_matches.h says. */
void remotes_ask_why(struct remotes *remotes, const struct search *search);
/* Adds a stored run to the log, with the cause that this has found. It does not wait. */
void remotes_log_miss(struct remotes *remotes, const struct search *search, struct miss_log *log,
                      struct miss *miss, const struct result *result);

/* See uploader_flush. Called again with the same report, it brings that up to date. */
void remotes_flush(struct remotes *remotes, int64_t deadline_ns, struct flush_report *report);
/* Whether uploads are going out. */
bool remotes_are_busy(struct remotes *remotes);

struct remote_row {
    struct remote_status status;
    uint64_t pending_count;
};
/* Fills up to MAX_REMOTES rows, and returns their number. */
size_t remotes_list(struct remotes *remotes, struct remote_row *ret);
