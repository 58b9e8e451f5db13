#include "services/cache/checker.h"

#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>

#include "libs/base/clock.h"
#include "libs/base/file.h"
#include "libs/base/sha256.h"

#define EXECUTE_BITS (S_IXUSR | S_IXGRP | S_IXOTH)

enum {
    BATCH = 16,
    /* Fewer are checked before the helper has woken up. */
    MIN_HELPED_INPUTS = 128,
};

/* --- Directories, links and absent paths. */

/* Names are unique, so XOR makes a digest that does not depend on their order. */
static int add_name(void *context, int dir_fd, const char *name, int type) {
    struct sha256 hash;
    sha256_start(&hash);
    sha256_add(&hash, (struct span){&type, sizeof(type)});
    sha256_add(&hash, (struct span){name, strlen(name)});
    struct digest part = sha256_finish(&hash);
    struct digest *listing = context;
    for (size_t i = 0; i < sizeof(part.bytes); i++)
        listing->bytes[i] ^= part.bytes[i];
    return 0;
}

static bool read_listing(const char *path, struct digest *ret) {
    *ret = (struct digest){0};
    return directory_visit(AT_FDCWD, path, add_name, ret) >= 0;
}

static bool directory_matches(const struct disk *disk, struct input *input) {
    struct stamp now;
    if (disk->look(input->path, &now) < 0 || !S_ISDIR(now.mode))
        return false;
    input->unchanged = input->stamp_vouches && stamp_equal(&now, &input->stamp);
    if (input->unchanged)
        return true;
    /* The new stamp vouches for nothing until all paths below it have been looked at again. */
    input->stamp = now;
    input->stamp_vouches = false;
    struct digest listing;
    return input->kind != INPUT_LISTING ||
           (read_listing(input->path, &listing) && digest_equal(&listing, &input->digest));
}

static bool symlink_matches(const struct input *input) {
    char target[PATH_MAX];
    ssize_t length = readlink(input->path, target, sizeof(target));
    return length >= 0 && (size_t)length == strlen(input->target) &&
           memcmp(target, input->target, (size_t)length) == 0;
}

static bool structure_input_matches(const struct disk *disk, struct input_set *set,
                                    struct input *input) {
    bool vouched = set->inputs[input->parent].unchanged;
    struct stamp unused;
    switch (input->kind) {
    case INPUT_DIRECTORY:
    case INPUT_LISTING:
        return directory_matches(disk, input);
    case INPUT_ABSENT:
        return vouched || disk->look(input->path, &unused) == -ENOENT;
    case INPUT_DENIED:
        return disk->look(input->path, &unused) == -EACCES;
    case INPUT_SYMLINK:
        return vouched || symlink_matches(input);
    default:
        return true;
    }
}

static bool structure_matches(const struct disk *disk, struct input_set *set) {
    int64_t now_ns = disk->now_ns();
    for (uint32_t i = 0; i < set->count; i++)
        if (!structure_input_matches(disk, set, &set->inputs[i]))
            return false;
    for (struct input *input = set->inputs; input < set->inputs + set->count; input++)
        if (input_is_directory(input) && !input->unchanged)
            input->stamp_vouches = stamp_will_vouch(disk, input->path, &input->stamp, now_ns);
    return true;
}

/* --- Files. */

static bool file_matches(const struct checker *checker, struct input *input) {
    if (input->kind != INPUT_FILE && input->kind != INPUT_PROBED)
        return true;
    struct stamp now;
    if (checker->disk->look(input->path, &now) < 0)
        return false;
    if (input->kind == INPUT_PROBED)
        return now.mode == input->stamp.mode && now.size == input->stamp.size &&
               now.mtime_ns == input->stamp.mtime_ns;
    if (input->stamp_vouches && stamp_equal(&now, &input->stamp))
        return true;

    struct file_facts facts;
    if (!S_ISREG(now.mode) || now.size != input->stamp.size ||
        ((now.mode ^ input->stamp.mode) & EXECUTE_BITS) ||
        metadata_cache_get(checker->metadata, input->path, &now, &facts) < 0 ||
        !digest_equal(&facts.digest, &input->digest))
        return false;
    input->stamp = now;
    input->stamp_vouches = facts.stamp_vouches;
    return true;
}

static int64_t mtime_seconds(const struct input *input) {
    return input->stamp.mtime_ns / NS_PER_SECOND - (input->stamp.mtime_ns % NS_PER_SECOND < 0);
}

/* For #pragma once, equal files are one file if they share an inode (clang), or an mtime in whole
 * seconds (gcc). Sums up, for each file, the nearest twin of either sort. */
static struct checksum describe_twins(const struct input_set *set) {
    struct {
        struct checksum so_far;
        uint32_t same_inode;
        uint32_t same_mtime;
    } step = {0};
    for (const struct input *input = set->inputs; input < set->inputs + set->count; input++) {
        if (!input->twin)
            continue;
        step.same_inode = step.same_mtime = 0;
        for (uint32_t i = input->twin; i; i = set->inputs[i].twin) {
            if (!step.same_inode && stamp_same_file(&input->stamp, &set->inputs[i].stamp))
                step.same_inode = i;
            if (!step.same_mtime && mtime_seconds(input) == mtime_seconds(&set->inputs[i]))
                step.same_mtime = i;
        }
        step.so_far = checksum_of((struct span){&step, sizeof(step)});
    }
    return step.so_far;
}

/* The files other than the source, which the caller and the helper take in batches. */
struct file_check {
    const struct checker *checker;
    struct input_set *set;
    atomic_uint next;
    atomic_bool failed;
};

static void check_files(void *context) {
    struct file_check *check = context;
    struct input_set *set = check->set;
    for (uint32_t start;
         !check->failed && (start = atomic_fetch_add(&check->next, BATCH)) < set->count;)
        for (uint32_t i = start; i < start + BATCH && i < set->count; i++)
            if (i != set->source && !file_matches(check->checker, &set->inputs[i]))
                check->failed = true;
}

bool checker_matches(const struct checker *checker, struct input_set *set,
                     const struct conditions *conditions, struct tally *tally) {
    for (int i = 0; i < CONDITION_COUNT; i++)
        if ((set->relevant & 1U << i) &&
            !checksum_equal(set->conditions.values[i], conditions->values[i]))
            return false;
    /* The source is what differs most often. */
    int64_t mark = clock_monotonic_ns();
    bool matches = file_matches(checker, &set->inputs[set->source]);
    tally->hash_source_ns += clock_lap_ns(&mark);
    if (!matches)
        return false;

    struct file_check files = {.checker = checker, .set = set};
    bool helped =
        set->count >= MIN_HELPED_INPUTS && helper_offer(checker->helper, check_files, &files);
    if (!structure_matches(checker->disk, set))
        files.failed = true;
    tally->depgraph_check_ns += clock_lap_ns(&mark);
    check_files(&files);
    if (helped)
        helper_withdraw(checker->helper);
    matches = !files.failed && checksum_equal(describe_twins(set), set->twins);
    tally->hash_headers_ns += clock_lap_ns(&mark);
    return matches;
}

/* --- Sealing. */

static bool seal_input(const struct checker *checker, struct input *input,
                       struct file_facts *facts) {
    input->stamp_vouches = false;
    input->twin = 0;
    if (input->kind == INPUT_ABSENT || input->kind == INPUT_DENIED)
        return true;
    /* The listing comes before the look, which then shows that it is the one the tool read. */
    if (input->kind == INPUT_LISTING && !read_listing(input->path, &input->digest))
        return false;
    struct stamp now;
    if (checker->disk->look(input->path, &now) < 0)
        return false;
    if (input->kind == INPUT_DIRECTORY)
        return stamp_same_file(&now, &input->stamp);
    if (!stamp_equal(&now, &input->stamp))
        return false;
    if (input->kind != INPUT_FILE)
        return true;
    if (metadata_cache_get(checker->metadata, input->path, &now, facts) < 0)
        return false;
    input->digest = facts->digest;
    input->stamp_vouches = facts->stamp_vouches;
    return true;
}

static int compare_by_digest(const void *a, const void *b, void *context) {
    const struct file_facts *facts = context;
    uint32_t i = *(const uint32_t *)a;
    uint32_t j = *(const uint32_t *)b;
    return memcmp(&facts[i].text_digest, &facts[j].text_digest, sizeof(struct digest))
               ?: (i > j) - (i < j);
}

static int link_twins(struct input_set *set, struct file_facts *facts) {
    AUTO(memory) uint32_t *files = calloc(set->count + 1, sizeof(*files));
    if (!files)
        return -ENOMEM;
    size_t count = 0;
    for (uint32_t i = 0; i < set->count; i++)
        if (set->inputs[i].kind == INPUT_FILE)
            files[count++] = i;
    qsort_r(files, count, sizeof(*files), compare_by_digest, facts);
    for (size_t i = 1; i < count; i++)
        if (digest_equal(&facts[files[i]].text_digest, &facts[files[i - 1]].text_digest))
            set->inputs[files[i]].twin = files[i - 1];
    set->twins = describe_twins(set);
    return 0;
}

int checker_seal(const struct checker *checker, struct input_set *set, unsigned *markers) {
    AUTO(memory) struct file_facts *facts = calloc(set->count + 1, sizeof(*facts));
    if (!facts)
        return -ENOMEM;
    for (uint32_t i = 0; i < set->count; i++) {
        if (!seal_input(checker, &set->inputs[i], &facts[i]))
            return -ESTALE;
        *markers |= facts[i].markers;
    }
    return structure_matches(checker->disk, set) ? link_twins(set, facts) : -ESTALE;
}

struct digest input_set_identity(const struct input_set *set) {
    struct sha256 hash;
    sha256_start(&hash);
    sha256_add(&hash, (struct span){&set->relevant, sizeof(set->relevant)});
    sha256_add(&hash, (struct span){&set->twins, sizeof(set->twins)});
    for (int i = 0; i < CONDITION_COUNT; i++)
        if (set->relevant & 1U << i)
            sha256_add(&hash, (struct span){&set->conditions.values[i], sizeof(struct checksum)});
    for (const struct input *input = set->inputs; input < set->inputs + set->count; input++) {
        const struct stamp *stamp = &input->stamp;
        bool probed = input->kind == INPUT_PROBED;
        uint64_t traits[] = {
            input->kind,
            probed                      ? stamp->mode
            : input->kind == INPUT_FILE ? stamp->mode & EXECUTE_BITS
                                        : 0,
            probed ? stamp->size : 0,
            probed ? (uint64_t)stamp->mtime_ns : 0,
        };
        sha256_add(&hash, (struct span){traits, sizeof(traits)});
        sha256_add(&hash, (struct span){input->path, strlen(input->path) + 1});
        sha256_add(&hash, (struct span){&input->digest, sizeof(input->digest)});
        if (input->target)
            sha256_add(&hash, (struct span){input->target, strlen(input->target) + 1});
    }
    return sha256_finish(&hash);
}
