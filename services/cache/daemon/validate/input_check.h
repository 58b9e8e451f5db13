/* Compares single inputs with the files as they are now. */
#pragma once

#include "services/cache/action/input_set.h"
#include "services/cache/daemon/validate/input_watch.h"
#include "services/cache/daemon/validate/metadata_cache.h"
#include "services/cache/daemon/validate/stat_thread.h"
#include "services/cache/daemon/validate/toolchain_digests.h"

struct validator {
    const struct disk *disk;
    struct metadata_cache *metadata;
    struct toolchain_digests *toolchain;
    struct stat_thread *stat_thread;
    struct input_watch *watch;
};

/* A digest of the names that count in a listing. */
bool listing_read(const struct input *input, struct digest *ret);

/* For a directory, a link or an absent path; true for any other. Its parent must have been checked
 * just before. */
bool structure_input_matches(const struct disk *disk, struct input_set *set, struct input *input);
/* After all of those have matched, in a check that began at `now_ns`. From now on, where that is
 * safe, a directory's unchanged stamp stands in for a look at each absent path and link in it. */
void structure_trust_stamps(const struct disk *disk, struct input_set *set, int64_t now_ns);
/* Both. */
bool structure_matches(const struct disk *disk, struct input_set *set);

/* An archive hands its mode on to its next version. */
static inline uint32_t mode_bits_that_count(const struct input *input) {
    if (input->flags & INPUT_MODE_COUNTS)
        return UINT32_MAX;
    if (input_is_directory(input))
        return 0;
    if (input->kind == INPUT_PROBED || input->kind == INPUT_PRESENT ||
        (input->flags & INPUT_IS_EDITED))
        return UINT32_MAX;
    return input->kind == INPUT_FILE ? S_IXUSR | S_IXGRP | S_IXOTH : 0;
}

/* For a file, read or probed; true for any other. Takes the new stamp if only that has changed. */
bool file_matches(const struct validator *validator, struct input *input);

/* Which equal files count as one for #pragma once. */
struct checksum duplicates_checksum(const struct input_set *set);
