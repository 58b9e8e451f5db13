/* Publishes what a build has used, once its uploads are through.
 *
 * 1. What it has used comes first, in the order of use. An entry of the local store is listed only
 *    if the shared store has the very same bytes. So a list gives nothing away that has not been
 *    checked and uploaded.
 * 2. The rest of the earlier list stays, since a build that is incremental, that fails or that hits
 *    as one step uses only a part of what the next may need. An entry goes once its command has
 *    used another, or after a week.
 * 3. Once a day the entries are checked against their manifests. That drops those that have been
 *    replaced, as after an audit, and keeps the others alive in the store.
 *
 * A list that has not changed is not written. */
#pragma once

#include "services/cache/daemon/remote/used_list.h"
#include "services/cache/daemon/validate/validator.h"

/* The list must have been loaded, and no look-up may use the entries by now. It can be called again
 * after a failure. */
int list_publish(struct reapi *reapi, struct local_store *store, const struct validator *validator,
                 struct build_entries *entries, const struct list_name *name, struct error *err);
