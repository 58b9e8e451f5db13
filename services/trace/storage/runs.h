/* The stored runs. Run ID is the objects summaries/ID, tables/ID and events/ID of format.h.
 *
 * The catalog keeps them in order, and removes old ones. An id is made at the time of the import.
 * All of this is safe for any thread. */
#pragma once

#include "libs/base/memo.h"
#include "libs/catalog/catalog.h"
#include "services/trace/run/messages.h"
#include "services/trace/run/tracks.h"
#include "services/trace/storage/storage.h"

struct runs;
int runs_new(struct storage *storage, struct retention retention, struct runs **ret);
void runs_free(struct runs *runs); /* accepts NULL */

struct catalog *runs_catalog(const struct runs *runs);

/* Sets the summary's id (to `id->text`), time and size, masks its secrets, and stores the run. */
int runs_add(struct runs *runs, TRACE(Run) *summary, struct time_id *id, struct run *run,
             int events_fd, struct error *err);
/* `id` may be "latest". */
int runs_remove(struct runs *runs, const char *id, struct error *err);

/* For an id that the catalog has listed. The item's value is its Run. */
int runs_get_summary(struct runs *runs, const char *id, struct memo_item **ret, struct error *err);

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
