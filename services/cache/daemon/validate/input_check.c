#include "services/cache/daemon/validate/input_check.h"

#include <fcntl.h>
#include <limits.h>

#include "libs/base/file.h"
#include "services/cache/action/listing.h"
#include "services/cache/daemon/validate/mounts.h"
#include "services/cache/tools/lookup.h"

/* --- Directories, links and absent paths. */

struct listing {
    const char *filter;
    struct digest digest;
};

static int add_name(void *context, int dir_fd, const char *name, int type) {
    struct listing *listing = context;
    if (!listing->filter || tools_filter_admits(listing->filter, dir_fd, name))
        listing_toggle(&listing->digest, name, type);
    return 0;
}

bool listing_read(const struct input *input, struct digest *ret) {
    struct listing listing = {.filter = input->filter};
    int r = directory_visit(AT_FDCWD, input->path, add_name, &listing);
    *ret = listing.digest;
    return r >= 0;
}

/* A directory's stamp that is a proof only while the mounts stay has their epoch in place of its
 * size. So it matches nothing once they have changed, nor in another daemon. */
static bool stamp_proves_names(const struct input *input, struct stamp now) {
    if (!input->stat_proves_unchanged)
        return false;
    if (now.size != input->stamp.size && now.ctime_ns == input->stamp.ctime_ns)
        now.size = mounts_epoch();
    return stamp_equal(&now, &input->stamp);
}

static void let_stamp_prove_names(const struct disk *disk, struct input *input, int64_t now_ns) {
    enum stamp_proof proof = stamp_has_settled(&input->stamp, now_ns)
                                 ? disk->proof_of_directory(input->path, &input->stamp)
                                 : PROOF_NONE;
    uint64_t epoch = proof == PROOF_WHILE_MOUNTED ? mounts_epoch_since(now_ns) : 0;
    if (epoch)
        input->stamp.size = epoch;
    input->stat_proves_unchanged = proof == PROOF_LASTING || epoch;
}

static bool directory_matches(const struct disk *disk, struct input *input) {
    struct stamp now;
    if (disk->look(input->path, &now) < 0 || !S_ISDIR(now.mode) ||
        ((now.mode ^ input->stamp.mode) & mode_bits_that_count(input)) ||
        ((input->flags & INPUT_MTIME_COUNTS) && now.mtime_ns != input->stamp.mtime_ns))
        return false;
    input->unchanged = stamp_proves_names(input, now);
    if (input->unchanged)
        return true;
    /* The new stamp proves nothing until all paths below it have been looked at again. */
    input->stamp = now;
    input->stat_proves_unchanged = false;
    struct digest listing;
    return input->kind != INPUT_LISTING ||
           (listing_read(input, &listing) && digest_equal(&listing, &input->digest));
}

static bool symlink_matches(const struct input *input) {
    char target[PATH_MAX];
    ssize_t length = readlink(input->path, target, sizeof(target));
    return length >= 0 && (size_t)length == strlen(input->target) &&
           memcmp(target, input->target, (size_t)length) == 0;
}

bool structure_input_matches(const struct disk *disk, struct input_set *set, struct input *input) {
    /* The stamp of a directory is from after the run, so it says nothing of what the run made. */
    bool is_parent_unchanged =
        set->inputs[input->parent].unchanged && !(input->flags & INPUT_IS_EDITED);
    struct stamp now;
    switch (input->kind) {
    case INPUT_DIRECTORY:
    case INPUT_LISTING:
        return directory_matches(disk, input);
    case INPUT_ABSENT:
        return is_parent_unchanged || disk->look(input->path, &now) == -ENOENT;
    case INPUT_DENIED:
        return disk->look(input->path, &now) == -EACCES;
    case INPUT_SYMLINK:
        if ((input->flags & INPUT_MTIME_COUNTS) &&
            (disk->look(input->path, &now) < 0 || now.mtime_ns != input->stamp.mtime_ns))
            return false;
        return is_parent_unchanged || symlink_matches(input);
    default:
        return true;
    }
}

void structure_trust_stamps(const struct disk *disk, struct input_set *set, int64_t now_ns) {
    for (struct input *input = set->inputs; input < set->inputs + set->count; input++)
        if (input_is_directory(input) && !input->unchanged && !(input->flags & INPUT_IS_EDITED))
            let_stamp_prove_names(disk, input, now_ns);
}

bool structure_matches(const struct disk *disk, struct input_set *set) {
    int64_t now_ns = disk->now_ns();
    for (uint32_t i = 0; i < set->count; i++)
        if (!structure_input_matches(disk, set, &set->inputs[i]))
            return false;
    structure_trust_stamps(disk, set, now_ns);
    return true;
}

/* --- Files. */

static bool mode_matches(const struct disk *disk, const struct input *input) {
    struct stamp now;
    int r = disk->look(input->path, &now);
    if (r < 0)
        return r == -ENOENT && input->kind == INPUT_REPLACEABLE;
    return now.mode == input->stamp.mode;
}

bool file_matches(const struct validator *validator, struct input *input) {
    if (input->kind == INPUT_PRESENT || input->kind == INPUT_REPLACEABLE)
        return mode_matches(validator->disk, input);
    if (input->kind != INPUT_FILE && input->kind != INPUT_PROBED)
        return true;
    struct stamp now;
    if (validator->disk->look(input->path, &now) < 0 ||
        ((input->flags & INPUT_MTIME_COUNTS) && now.mtime_ns != input->stamp.mtime_ns))
        return false;
    if (input->kind == INPUT_PROBED)
        return now.mode == input->stamp.mode && now.size == input->stamp.size;
    if (input->stat_proves_unchanged && stamp_equal(&now, &input->stamp))
        return true;

    if (input->flags & INPUT_LACKS_DIGEST) {
        if (!toolchain_digests_find(validator->toolchain, &input->stamp, &input->digest))
            return false;
        input->flags &= ~INPUT_LACKS_DIGEST;
    }
    struct file_facts facts;
    if (!S_ISREG(now.mode) || now.size != input->stamp.size ||
        ((now.mode ^ input->stamp.mode) & mode_bits_that_count(input)) ||
        metadata_cache_get(validator->metadata, input->path, &now, &facts) < 0 ||
        !digest_equal(&facts.digest, &input->digest))
        return false;
    input->stamp = now;
    input->stat_proves_unchanged = facts.stat_proves_unchanged;
    return true;
}

static int64_t mtime_seconds(const struct input *input) {
    return input->stamp.mtime_ns / NS_PER_SECOND - (input->stamp.mtime_ns % NS_PER_SECOND < 0);
}

/* For #pragma once, equal files are one file if they share an inode (clang), or an mtime in whole
 * seconds (gcc). Sums up, for each file, how far back the nearest duplicate of either sort
 * is. */
struct checksum duplicates_checksum(const struct input_set *set) {
    struct {
        struct checksum so_far;
        uint32_t same_inode;
        uint32_t same_mtime;
    } step = {0};
    for (const struct input *input = set->inputs; input < set->inputs + set->count; input++) {
        if (!input->duplicate_of)
            continue;
        step.same_inode = step.same_mtime = 0;
        for (uint32_t i = input->duplicate_of, steps = 1; i;
             i = set->inputs[i].duplicate_of, steps++) {
            if (!step.same_inode && stamp_same_file(&input->stamp, &set->inputs[i].stamp))
                step.same_inode = steps;
            if (!step.same_mtime && mtime_seconds(input) == mtime_seconds(&set->inputs[i]))
                step.same_mtime = steps;
        }
        step.so_far = checksum_of((struct span){&step, sizeof(step)});
    }
    return step.so_far;
}
