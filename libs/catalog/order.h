/* The order of a catalog's entries, each of which is an object DIRECTORY/ID. Private to this
 * library.
 *
 * An id holds the time of its making, and normally that is its place in the order. But one that was
 * made while a clock was ahead would stay the latest until its time had come. Ids never change, so
 * such a one is given another place:
 *
 *  1. Whoever adds an object first looks for ids that lie in the future. That is a short listing,
 *     and nearly always an empty one.
 *  2. Those were there before the new object, so each gets a place just before it. If the new id
 *     lies in the future itself, as an import's may, its place is the present.
 *  3. A place is kept as the empty object DIRECTORY/ID-PLACE, so every replica finds it in the same
 *     listing as the ids, and it holds when the id's time has come. Of several, the earliest holds.
 */
#pragma once

#include "libs/base/clock.h"
#include "libs/blobstore/blobstore.h"
#include "libs/catalog/entry.h"

enum {
    /* No writer takes so long from an entry's first object to its summary. */
    MAX_WRITE_SECONDS = 6 * 3600,
};

/* time_id_compare sorts it by id. */
typedef VECTOR(struct catalog_entry) catalog_entry_list;

struct order {
    struct blobstore *store;
    const char *directory;
    int64_t (*read_clock)(clockid_t clock);
};

/* Before the object DIRECTORY/ID is written. */
int order_prepare(const struct order *order, const struct time_id *id, struct error *err);

/* Fills an empty list, the newest first. `pending` are ids that are yet to be stored. */
int order_list(const struct order *order, const time_id_list *pending, catalog_entry_list *ret,
               struct error *err);

/* Where the page begins that follows a token: a place, an id, or "" for the first page. */
size_t order_find_page(const catalog_entry_list *list, const char *token);

/* Removes the places of objects that have gone. */
int order_remove_unused_places(const struct order *order, struct error *err);
