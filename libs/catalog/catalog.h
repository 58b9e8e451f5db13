/* A service's stored runs or profiles: their list, "latest", and their retention.
 *
 * An entry is one run or one profile. It consists of a summary, which the catalog stores as the
 * object summaries/ID, and of parts, which the service stores beside that. Replicas share nothing
 * but those objects, so the order of the writes keeps an entry whole:
 *
 *  1. The service writes the parts, and then calls catalog_add, which writes the summary. An entry
 *     is there from the moment that its summary is.
 *  2. A removal takes the summary first, and then the parts.
 *  3. Parts that have had no summary for hours were left by a writer that was killed. A sweep
 *     removes them.
 *
 * Entries are listed from the newest on. order.h explains how that holds after a wrong clock. All
 * of this is safe for any thread, unless a function says otherwise. */
#pragma once

#include "libs/catalog/entry.h"
#include "libs/catalog/options.h"

struct catalog;
int catalog_new(const struct catalog_options *options, struct catalog **ret);
/* Ends a sweep that is under way. Accepts NULL. */
void catalog_free(struct catalog *catalog);

/* --- One entry. An `id` is a valid time_id. */

/* After the entry's parts. It makes a sweep due. */
int catalog_add(struct catalog *catalog, const struct time_id *id, struct span summary,
                struct error *err);
/* An entry that is not there is no error. */
int catalog_remove(struct catalog *catalog, const char *id, struct error *err);
/* Whether it is stored, as 1 or 0. This always asks the store, which other replicas change. */
int catalog_contains(struct catalog *catalog, const char *id, struct error *err);
/* Appends it to `out`. Returns -ENOENT if it has gone, and -EBADMSG if it was damaged. */
int catalog_read_summary(struct catalog *catalog, const char *id, struct buffer *out,
                         struct error *err);

/* Opens the entry that a user has named: by an id, by "latest", or wrongly. `open` returns -ENOENT
 * for an entry that is not there. If the latest has just gone, the one before it is tried. */
typedef int catalog_opener(void *context, const struct time_id *id, struct error *err);
int catalog_find(struct catalog *catalog, const char *name, catalog_opener *open, void *context,
                 struct error *err);
/* The error for a name that leads to no entry. Returns -ENOENT. */
int catalog_report_missing(const struct catalog *catalog, const char *name, struct error *err);

/* --- All entries. */

/* Returns 0 to go on, or 1 to end the list. An entry that has just gone (-ENOENT), is damaged
 * (-EBADMSG) or is of a later version (-EBADFD) must not hide the others, so those results go on
 * too. Any other failure, such as a bucket that is away, fails the list. */
typedef int catalog_visitor(void *context, const struct catalog_entry *entry, struct error *err);
/* Visits the stored and the pending entries, the newest first. `page_token` is "" for all. */
int catalog_list(struct catalog *catalog, const char *page_token, catalog_visitor *visit,
                 void *context, struct error *err);

struct catalog_totals {
    uint64_t count;
    uint64_t bytes;
};
/* Of the stored entries that can be read. Above 1,000 it gives what the sweeps have counted. */
int catalog_count(struct catalog *catalog, struct catalog_totals *ret, struct error *err);

/* --- Retention. retention.c has the rules and the schedule. */

/* Sweeps if that is due, and then returns 1. For one thread at a time. */
int catalog_sweep_if_due(struct catalog *catalog, struct error *err);
/* Has a thread of its own do that from now on, and log the failures. */
int catalog_start_sweeping(struct catalog *catalog);
