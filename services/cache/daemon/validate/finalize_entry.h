/* Completes the input set of a run that has just ended. */
#pragma once

#include "services/cache/action/protocol.h"
#include "services/cache/daemon/store/entry_list.h"
#include "services/cache/daemon/validate/input_check.h"

/* The point from which the build may go on, and change or remove the run's files. */
struct release {
    /* Called once the outputs, and the inputs that are the build's own, have been looked at. The
     * toolchain's files come after it: a later look proves no less, and they will still be there.
     * `needs_files` tells that a rule will read the build's files again after all. Returns false to
     * give up on the entry. */
    bool (*run)(struct release *release, bool needs_files);
    /* After that: opens the stored copy of an output. `release` is this struct. */
    int (*open_output)(void *release, const struct output *output);
};

/* Makes sure that nothing changed since the observer looked, and fills in digests, variables and
 * what else counts. Or returns false, and unless `release` gave up, why the inputs do not account
 * for the run. */
bool finalize_entry(const struct validator *validator, const struct record *record,
                    const struct result *result, struct release *release, struct entry *entry,
                    struct cause *ret_cause);

/* The same for any two finalized sets that match the same files. */
struct digest input_set_identity(const struct input_set *set);
