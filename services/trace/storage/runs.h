/* The stored runs. Run ID is the objects summaries/ID, tables/ID and events/ID of format.h.
 *
 * The summary is written last and removed first, so a run is there whole or not at all. Replicas
 * share nothing but the objects. An id is made at the time of the import, and blobstore/order.h
 * puts the ids in order. All of this is safe for any thread. */
#pragma once

#include "libs/base/memo.h"
#include "libs/base/time_id.h"
#include "libs/blobstore/sweeper.h"
#include "services/trace/run/messages.h"
#include "services/trace/run/tracks.h"
#include "services/trace/storage/storage.h"

struct runs;
struct runs *runs_new(struct storage *storage, struct retention retention);
void runs_free(struct runs *runs); /* accepts NULL */

/* Sets the summary's id (to `id->text`), time and size, masks its secrets, and stores the run. */
int runs_add(struct runs *runs, TRACE(Run) *summary, struct time_id *id, struct run *run,
             int events_fd, struct error *err);
int runs_remove(struct runs *runs, const char *id, struct error *err);

/* Calls `visit` for each run that is older than the place `after` (all for ""), newest first, until
 * it returns other than 0. To keep the summary, it takes the item and leaves NULL. */
typedef int run_visitor(void *context, struct memo_item **summary, const struct time_id *place,
                        struct error *err);
int runs_visit(struct runs *runs, const char *after, run_visitor *visit, void *context,
               struct error *err);

/* Removes the runs that are too old, the oldest of those that take too much room, and what a
 * killed import left. `context` is the runs. */
int runs_sweep(void *context, struct sweeper *sweeper, struct error *err);

/* A run that is open, for one thread. Zero is none; AUTO(stored_run) releases one. */
struct stored_run {
    const TRACE(Run) *summary;
    const struct run *run; /* after stored_run_load */
    struct tracks tracks;  /* likewise */

    /* Private. */
    struct runs *runs;
    struct memo_item *summary_item;
    struct memo_item *run_item;
    struct blob_reader *events;
    struct ZSTD_DCtx_s *decompressor;
};

/* `id` may be "latest". */
int runs_open(struct runs *runs, const char *id, struct stored_run *ret, struct error *err);
int stored_run_load(struct stored_run *stored, struct error *err);
void stored_run_cleanup(struct stored_run *stored);
