/* Compares an input set with the files as they are now. */
#pragma once

#include "services/cache/common/input_set.h"
#include "services/cache/counters.h"
#include "services/cache/helper.h"
#include "services/cache/metadata_cache.h"

struct checker {
    const struct disk *disk;
    struct metadata_cache *metadata;
    struct helper *helper;
};

/* For a run that has just ended: makes sure that nothing changed since the observer looked, and
 * fills in the digests. Adds the files' markers to `*markers`. Returns -ESTALE if something did. */
int checker_seal(const struct checker *checker, struct input_set *set, unsigned *markers);

/* Whether the run would find the same today. Brings the set's stamps up to date where only they
 * have changed, and adds its time to the tally's three phases of checking. */
bool checker_matches(const struct checker *checker, struct input_set *set,
                     const struct conditions *conditions, struct tally *tally);

/* The same for any two sealed sets that match the same files. */
struct digest input_set_identity(const struct input_set *set);
