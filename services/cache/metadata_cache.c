#include "services/cache/metadata_cache.h"

#include <fcntl.h>
#include <pthread.h>

#include "libs/base/clock.h"
#include "libs/base/error.h"
#include "libs/base/file.h"
#include "libs/base/sha256.h"
#include "services/cache/common/markers.h"

enum {
    SET_BITS = 13,
    WAYS = 8,
    /* A write stamps the file first and fills it afterwards, so wait for longer than the tick. */
    MARGIN_MS = 100,
    /* An older file is no product of this build. */
    YOUNG_SECONDS = 600,
    LARGE_BYTES = 4 << 20,
};

struct slot {
    struct stamp stamp; /* zero in an empty one */
    struct file_facts facts;
    /* A build's own product, which is read again and again as it is linked, touched, or still too
     * fresh for its stamp. Its checksum stands for its digest, as it does at a delivery. */
    bool is_product;
};

/* Slots are filled in order, and only those that have been used take up memory. */
struct metadata_cache {
    const struct disk *disk;
    pthread_mutex_t mutex;
    pthread_mutex_t turns[64];
    unsigned next_victim;
    struct slot slots[WAYS][1 << SET_BITS];
};

int metadata_cache_new(const struct disk *disk, struct metadata_cache **ret) {
    struct metadata_cache *cache = calloc(1, sizeof(*cache));
    if (!cache)
        return -ENOMEM;
    cache->disk = disk;
    pthread_mutex_init(&cache->mutex, NULL);
    for (size_t i = 0; i < ARRAY_SIZE(cache->turns); i++)
        pthread_mutex_init(&cache->turns[i], NULL);
    *ret = cache;
    return 0;
}

void metadata_cache_free(struct metadata_cache *cache) {
    free(cache);
}

bool stamp_will_vouch(const struct disk *disk, const char *path, const struct stamp *stamp,
                      int64_t now_ns) {
    return stamp_unsettled_ns(stamp, now_ns, MARGIN_MS * NS_PER_MS) == 0 && disk->keeps_ctime(path);
}

static uint64_t set_of(const struct stamp *stamp) {
    return (stamp->inode ^ stamp->device << 32) * 0x9e3779b97f4a7c15 >> (64 - SET_BITS);
}

/* The file's slot, else an empty one, else any. */
static struct slot *find_slot(struct metadata_cache *cache, const struct stamp *stamp) {
    uint64_t set = set_of(stamp);
    for (int way = 0; way < WAYS; way++) {
        struct slot *slot = &cache->slots[way][set];
        if (!slot->stamp.mode || stamp_same_file(&slot->stamp, stamp))
            return slot;
    }
    return &cache->slots[cache->next_victim++ % WAYS][set];
}

struct reading {
    struct sha256 hash;
    struct checksum_stream *checksum; /* may be NULL */
    struct marker_scan markers;
    bool started;
    bool has_mark;
    struct sha256 text_hash; /* only with a mark */
};

static void read_piece(void *context, struct span piece) {
    struct reading *reading = context;
    sha256_add(&reading->hash, piece);
    if (reading->checksum)
        checksum_stream_add(reading->checksum, piece);
    marker_scan_add(&reading->markers, piece);
    if (!reading->started && piece.size >= 3 && memcmp(piece.data, "\xef\xbb\xbf", 3) == 0) {
        reading->has_mark = true;
        sha256_start(&reading->text_hash);
        piece = (struct span){(const char *)piece.data + 3, piece.size - 3};
    }
    reading->started = true;
    if (reading->has_mark)
        sha256_add(&reading->text_hash, piece);
}

/* Returns the file's size. */
static int64_t read_facts(int fd, bool with_checksum, struct slot *slot) {
    struct checksum_stream checksum;
    struct reading reading = {.checksum = with_checksum ? &checksum : NULL};
    checksum_stream_start(&checksum);
    sha256_start(&reading.hash);
    int64_t size = fd_scan(fd, read_piece, &reading);
    slot->facts = (struct file_facts){
        .digest = sha256_finish(&reading.hash),
        .checksum = checksum_stream_finish(&checksum),
        .has_checksum = with_checksum,
        .markers = reading.markers.found,
    };
    slot->facts.text_digest =
        reading.has_mark ? sha256_finish(&reading.text_hash) : slot->facts.digest;
    slot->is_product = with_checksum && reading.markers.is_binary;
    return size;
}

static bool is_same_product(int fd, const struct stamp *stamp, const struct slot *slot) {
    struct checksum checksum;
    return slot->is_product && stamp_same_file(stamp, &slot->stamp) &&
           stamp->size == slot->stamp.size &&
           checksum_of_file(fd, &checksum) == (int64_t)stamp->size &&
           checksum_equal(checksum, slot->facts.checksum);
}

/* `slot` comes with what was known before. */
static int refresh(const struct disk *disk, const char *path, const struct stamp *stamp,
                   bool with_checksum, struct slot *slot) {
    int64_t now_ns = disk->now_ns();
    AUTO(fd) int fd = file_open_plain(AT_FDCWD, path, 0);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return fd < 0 ? fd : negative_errno();
    struct stamp opened = stamp_from_stat(&status);
    if (!stamp_same_file(&opened, stamp))
        return -ESTALE;
    with_checksum |= stamp->ctime_ns > now_ns - YOUNG_SECONDS * NS_PER_SECOND;
    int64_t size = is_same_product(fd, stamp, slot) ? (int64_t)stamp->size
                                                    : read_facts(fd, with_checksum, slot);
    if (size < 0)
        return (int)size;
    struct stamp after;
    if ((uint64_t)size != stamp->size || disk->look(path, &after) < 0 ||
        !stamp_equal(&after, stamp))
        return -ESTALE;
    slot->stamp = *stamp;
    slot->facts.stamp_vouches = stamp_will_vouch(disk, path, stamp, now_ns);
    return 0;
}

static int get(struct metadata_cache *cache, const char *path, const struct stamp *stamp,
               bool with_checksum, struct file_facts *ret) {
    pthread_mutex_lock(&cache->mutex);
    struct slot slot = *find_slot(cache, stamp);
    pthread_mutex_unlock(&cache->mutex);
    if (!slot.facts.stamp_vouches || !stamp_equal(&slot.stamp, stamp) ||
        (with_checksum && !slot.facts.has_checksum)) {
        int r = refresh(cache->disk, path, stamp, with_checksum, &slot);
        if (r < 0)
            return r;
        pthread_mutex_lock(&cache->mutex);
        if (slot.facts.stamp_vouches || slot.is_product)
            *find_slot(cache, stamp) = slot;
        pthread_mutex_unlock(&cache->mutex);
    }
    *ret = slot.facts;
    return 0;
}

int metadata_cache_get(struct metadata_cache *cache, const char *path, const struct stamp *stamp,
                       struct file_facts *ret) {
    if (stamp->size < LARGE_BYTES)
        return get(cache, path, stamp, false, ret);
    /* A build's first compiles all want the compiler's digest. One reads it, and the rest wait. */
    pthread_mutex_t *turn = &cache->turns[set_of(stamp) % ARRAY_SIZE(cache->turns)];
    pthread_mutex_lock(turn);
    int r = get(cache, path, stamp, false, ret);
    pthread_mutex_unlock(turn);
    return r;
}

int metadata_cache_get_output(struct metadata_cache *cache, const char *path,
                              const struct stamp *stamp, struct file_facts *ret) {
    return get(cache, path, stamp, true, ret);
}

void metadata_cache_add_product(struct metadata_cache *cache, int fd, const struct digest *digest,
                                struct checksum checksum) {
    struct marker_scan scan = marker_scan_head(fd);
    struct stat status;
    if (!scan.is_binary || scan.found || fstat(fd, &status) < 0)
        return;
    struct slot slot = {
        stamp_from_stat(&status), {*digest, *digest, checksum, .has_checksum = true}, true};
    pthread_mutex_lock(&cache->mutex);
    *find_slot(cache, &slot.stamp) = slot;
    pthread_mutex_unlock(&cache->mutex);
}
