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
};

struct slot {
    struct stamp stamp;
    struct file_facts facts; /* an empty slot does not vouch */
};

/* Slots are filled in order, and only those that have been used take up memory. */
struct metadata_cache {
    const struct disk *disk;
    pthread_mutex_t mutex;
    unsigned next_victim;
    struct slot slots[WAYS][1 << SET_BITS];
};

int metadata_cache_new(const struct disk *disk, struct metadata_cache **ret) {
    struct metadata_cache *cache = calloc(1, sizeof(*cache));
    if (!cache)
        return -ENOMEM;
    cache->disk = disk;
    pthread_mutex_init(&cache->mutex, NULL);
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

/* The file's slot, else an empty one, else any. */
static struct slot *find_slot(struct metadata_cache *cache, const struct stamp *stamp) {
    uint64_t set = (stamp->inode ^ stamp->device << 32) * 0x9e3779b97f4a7c15 >> (64 - SET_BITS);
    for (int way = 0; way < WAYS; way++) {
        struct slot *slot = &cache->slots[way][set];
        if (!slot->facts.stamp_vouches || stamp_same_file(&slot->stamp, stamp))
            return slot;
    }
    return &cache->slots[cache->next_victim++ % WAYS][set];
}

struct reading {
    struct sha256 hash;
    struct marker_scan markers;
    bool started;
    bool has_mark;
    struct sha256 text_hash; /* only with a mark */
};

static void read_piece(void *context, struct span piece) {
    struct reading *reading = context;
    sha256_add(&reading->hash, piece);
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

static int read_facts(const struct disk *disk, const char *path, const struct stamp *stamp,
                      struct file_facts *ret) {
    int64_t now_ns = disk->now_ns();
    AUTO(fd) int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return negative_errno();
    struct stamp opened = stamp_from_stat(&status);
    if (!stamp_same_file(&opened, stamp))
        return -ESTALE;

    struct reading reading = {0};
    sha256_start(&reading.hash);
    int64_t size = fd_scan(fd, read_piece, &reading);
    if (size < 0)
        return (int)size;
    struct stamp after;
    if ((uint64_t)size != stamp->size || disk->look(path, &after) < 0 ||
        !stamp_equal(&after, stamp))
        return -ESTALE;
    *ret = (struct file_facts){
        .digest = sha256_finish(&reading.hash),
        .markers = reading.markers.found,
        .stamp_vouches = stamp_will_vouch(disk, path, stamp, now_ns),
    };
    ret->text_digest = reading.has_mark ? sha256_finish(&reading.text_hash) : ret->digest;
    return 0;
}

int metadata_cache_get(struct metadata_cache *cache, const char *path, const struct stamp *stamp,
                       struct file_facts *ret) {
    pthread_mutex_lock(&cache->mutex);
    struct slot slot = *find_slot(cache, stamp);
    pthread_mutex_unlock(&cache->mutex);
    if (!slot.facts.stamp_vouches || !stamp_equal(&slot.stamp, stamp)) {
        slot.stamp = *stamp;
        int r = read_facts(cache->disk, path, stamp, &slot.facts);
        if (r < 0)
            return r;
        pthread_mutex_lock(&cache->mutex);
        if (slot.facts.stamp_vouches)
            *find_slot(cache, stamp) = slot;
        pthread_mutex_unlock(&cache->mutex);
    }
    *ret = slot.facts;
    return 0;
}
