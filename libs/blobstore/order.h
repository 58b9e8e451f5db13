/* The order of stored runs or profiles, each of which is an object DIRECTORY/ID.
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

#include "libs/base/time_id.h"
#include "libs/blobstore/blobstore.h"

/* time_id_compare takes one for its id. */
struct placed_id {
    struct time_id id;
    struct time_id place;
};
typedef VECTOR(struct placed_id) placed_id_list;

/* Before the object DIRECTORY/ID is written. */
int order_prepare(struct blobstore *store, const char *directory, const struct time_id *id,
                  struct error *err);

/* Fills an empty list, the newest first. `pending` are ids that are yet to be stored, or NULL. */
int order_list(struct blobstore *store, const char *directory, const time_id_list *pending,
               placed_id_list *ret, struct error *err);

/* Where the page begins that follows a token: a place, an id, or "" for the first page. */
size_t order_find_page(const placed_id_list *list, const char *token);

/* The time from which an object ages: its own, unless that lies in the future. */
int64_t order_correct_time(const struct time_id *place, int64_t unix_ns);

/* Removes the places of objects that have gone. */
int order_sweep(struct blobstore *store, const char *directory, struct error *err);
