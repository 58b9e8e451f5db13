#include "services/cache/daemon/validate/metadata_cache.h"

#include <fcntl.h>
#include <pthread.h>

#include "libs/base/clock.h"
#include "libs/base/error.h"
#include "libs/base/file.h"
#include "libs/base/lock.h"
#include "libs/base/sha256.h"
#include "libs/base/text.h"
#include "services/cache/daemon/validate/mounts.h"
#include "services/cache/tools/markers.h"

enum {
    SET_BITS = 13,
    WAYS = 8,
    /* A write stamps the file first and fills it afterwards, so wait for longer than the tick. */
    MARGIN_MS = 100,
    /* An older file is no product of this build. */
    YOUNG_SECONDS = 600,
    LARGE_BYTES = 4 << 20,
    /* Reading such a file again for each entry that is published would cost more than
     * the upload. */
    CONFIRMED_ONCE_BYTES = 1 << 20,
    INSTALLED_SECONDS = 3600,
    PRODUCT_SET_BITS = 10,
    /* Below this, a SHA-256 is done in no time. */
    MIN_PRODUCT_BYTES = 16 * 1024,
};

struct slot {
    struct stamp stamp; /* zero in an empty one */
    struct file_facts facts;
    uint64_t mount_epoch; /* if the stamp is a proof only while that lasts; else 0 */
};

/* A binary that a build has made. It is read again and again as it is delivered under new inodes,
 * touched, or still too fresh for its stamp. Its checksum stands for its digest, as it does at a
 * delivery, and is ten times as fast. Sources are always hashed. */
struct product {
    uint64_t size; /* zero in an empty one */
    struct file_facts facts;
};

/* Slots are filled in order, and only those that have been used take up memory. */
struct metadata_cache {
    const struct disk *disk;
    pthread_mutex_t mutex;
    pthread_mutex_t read_locks[64];
    unsigned next_victim;
    struct slot slots[WAYS][1 << SET_BITS];
    struct product products[WAYS][1 << PRODUCT_SET_BITS];
};

int metadata_cache_new(const struct disk *disk, struct metadata_cache **ret) {
    struct metadata_cache *cache = calloc(1, sizeof(*cache));
    if (!cache)
        return -ENOMEM;
    cache->disk = disk;
    pthread_mutex_init(&cache->mutex, NULL);
    for (size_t i = 0; i < ARRAY_SIZE(cache->read_locks); i++)
        pthread_mutex_init(&cache->read_locks[i], NULL);
    *ret = cache;
    return 0;
}

void metadata_cache_free(struct metadata_cache *cache) {
    free(cache);
}

bool stamp_has_settled(const struct stamp *stamp, int64_t now_ns) {
    return stamp_unsettled_ns(stamp, now_ns, MARGIN_MS * NS_PER_MS) == 0;
}

static uint64_t spread(uint64_t key, int bits) {
    return key * 0x9e3779b97f4a7c15 >> (64 - bits);
}

static uint64_t set_of(const struct stamp *stamp) {
    return spread(stamp->inode ^ stamp->device << 32, SET_BITS);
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
    bool has_byte_order_mark;
    struct sha256 text_hash; /* of what follows that mark */
};

static void read_piece(void *context, struct span piece) {
    struct reading *reading = context;
    sha256_add(&reading->hash, piece);
    if (reading->checksum)
        checksum_stream_add(reading->checksum, piece);
    marker_scan_add(&reading->markers, piece);
    if (!reading->started && piece.size >= 3 && memcmp(piece.data, "\xef\xbb\xbf", 3) == 0) {
        reading->has_byte_order_mark = true;
        sha256_start(&reading->text_hash);
        piece = (struct span){(const char *)piece.data + 3, piece.size - 3};
    }
    reading->started = true;
    if (reading->has_byte_order_mark)
        sha256_add(&reading->text_hash, piece);
}

/* Returns the file's size. */
static int64_t read_facts(int fd, bool with_checksum, struct file_facts *ret) {
    struct checksum_stream checksum;
    struct reading reading = {.checksum = with_checksum ? &checksum : NULL};
    checksum_stream_start(&checksum);
    sha256_start(&reading.hash);
    int64_t size = fd_scan(fd, read_piece, &reading);
    *ret = (struct file_facts){
        .digest = sha256_finish(&reading.hash),
        .checksum = checksum_stream_finish(&checksum),
        .has_checksum = with_checksum,
        .markers = reading.markers.found,
    };
    ret->text_digest =
        reading.has_byte_order_mark ? sha256_finish(&reading.text_hash) : ret->digest;
    return size;
}

/* With the mutex held. Without a checksum, any product of that size. */
static struct product *find_product(struct metadata_cache *cache, uint64_t size,
                                    const struct checksum *checksum) {
    for (int way = 0; way < WAYS; way++) {
        struct product *product = &cache->products[way][spread(size, PRODUCT_SET_BITS)];
        if (product->size == size &&
            (!checksum || checksum_equal(*checksum, product->facts.checksum)))
            return product;
    }
    return NULL;
}

static void remember_product(struct metadata_cache *cache, uint64_t size,
                             const struct file_facts *facts) {
    HOLD(&cache->mutex);
    if (size < MIN_PRODUCT_BYTES || find_product(cache, size, &facts->checksum))
        return;
    uint64_t set = spread(size, PRODUCT_SET_BITS);
    unsigned way = 0;
    while (way < WAYS && cache->products[way][set].size)
        way++;
    cache->products[way < WAYS ? way : cache->next_victim++ % WAYS][set] =
        (struct product){size, *facts};
}

static bool recall_product(struct metadata_cache *cache, uint64_t size,
                           const struct checksum *checksum, struct file_facts *ret) {
    HOLD(&cache->mutex);
    const struct product *product = find_product(cache, size, checksum);
    if (product)
        *ret = product->facts;
    return product;
}

static bool recognize_product(struct metadata_cache *cache, int fd, uint64_t size,
                              struct file_facts *ret) {
    struct checksum checksum;
    return size >= MIN_PRODUCT_BYTES && recall_product(cache, size, NULL, ret) &&
           checksum_of_file(fd, &checksum) == (int64_t)size &&
           recall_product(cache, size, &checksum, ret);
}

enum demand {
    DEMAND_DIGEST,
    DEMAND_CHECKSUM, /* as well */
    DEMAND_READING,  /* of the bytes themselves, whatever is known of them */
};

static int refresh(struct metadata_cache *cache, const char *path, const struct stamp *stamp,
                   enum demand demand, struct slot *ret) {
    const struct disk *disk = cache->disk;
    int64_t now_ns = disk->now_ns();
    uint64_t mount_epoch = mounts_epoch();
    AUTO(fd) int fd = file_open_plain(AT_FDCWD, path, 0);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return fd < 0 ? fd : negative_errno();
    struct stamp opened = stamp_from_stat(&status);
    if (!stamp_same_file(&opened, stamp))
        return -ESTALE;

    /* A source is read by many commands, so arming it is worth a flush. An object is not. */
    bool is_binary = marker_scan_head(fd).is_binary;
    bool is_armed = stamp_has_settled(stamp, now_ns) && disk->arm(fd, stamp, now_ns, !is_binary);
    enum stamp_proof proof = is_armed ? disk->proof_of_file(fd, stamp) : PROOF_NONE;
    bool is_young = stamp->ctime_ns > now_ns - YOUNG_SECONDS * NS_PER_SECOND;
    bool is_product = is_binary && (is_young || proof == PROOF_NONE);
    struct file_facts facts;
    if (!is_product || demand == DEMAND_READING ||
        !recognize_product(cache, fd, stamp->size, &facts)) {
        int64_t size = read_facts(fd, is_product || demand == DEMAND_CHECKSUM, &facts);
        if (size < 0 || (uint64_t)size != stamp->size)
            return size < 0 ? (int)size : -ESTALE;
        if (is_product)
            remember_product(cache, stamp->size, &facts);
    }
    struct stamp after;
    if (disk->look(path, &after) < 0 || !stamp_equal(&after, stamp))
        return -ESTALE;
    facts.stat_proves_unchanged = proof == PROOF_LASTING;
    *ret = (struct slot){*stamp, facts, proof == PROOF_WHILE_MOUNTED ? mount_epoch : 0};
    return 0;
}

static bool still_holds(const struct slot *slot, const struct stamp *stamp, enum demand demand) {
    if (demand == DEMAND_READING || (demand == DEMAND_CHECKSUM && !slot->facts.has_checksum))
        return false;
    return stamp_equal(&slot->stamp, stamp) &&
           (slot->facts.stat_proves_unchanged || slot->mount_epoch == mounts_epoch());
}

static int get(struct metadata_cache *cache, const char *path, const struct stamp *stamp,
               enum demand demand, struct file_facts *ret) {
    pthread_mutex_lock(&cache->mutex);
    struct slot slot = *find_slot(cache, stamp);
    pthread_mutex_unlock(&cache->mutex);
    if (!still_holds(&slot, stamp, demand)) {
        int r = refresh(cache, path, stamp, demand, &slot);
        if (r < 0)
            return r;
        HOLD(&cache->mutex);
        if (slot.facts.stat_proves_unchanged || slot.mount_epoch)
            *find_slot(cache, stamp) = slot;
    }
    *ret = slot.facts;
    return 0;
}

int metadata_cache_get(struct metadata_cache *cache, const char *path, const struct stamp *stamp,
                       struct file_facts *ret) {
    if (stamp->size < LARGE_BYTES)
        return get(cache, path, stamp, DEMAND_DIGEST, ret);
    /* A build's first compiles all want the compiler's digest. One reads it, and the rest wait. */
    pthread_mutex_t *read_lock = &cache->read_locks[set_of(stamp) % ARRAY_SIZE(cache->read_locks)];
    pthread_mutex_lock(read_lock);
    int r = get(cache, path, stamp, DEMAND_DIGEST, ret);
    pthread_mutex_unlock(read_lock);
    return r;
}

int metadata_cache_get_output(struct metadata_cache *cache, const char *path,
                              const struct stamp *stamp, struct file_facts *ret) {
    return get(cache, path, stamp, DEMAND_CHECKSUM, ret);
}

/* A compile names some 4 MB of those below a megabyte, which is most of what an upload would cost.
 */
static bool is_installed_program(const struct metadata_cache *cache, const char *path,
                                 const struct stamp *stamp) {
    return stamp->mtime_ns < cache->disk->now_ns() - INSTALLED_SECONDS * NS_PER_SECOND &&
           (text_after(path, "/usr/") || text_after(path, "/lib")) &&
           ((stamp->mode & S_IXUSR) || strstr(path_basename(path), ".so"));
}

int metadata_cache_confirm(struct metadata_cache *cache, const char *path,
                           const struct stamp *stamp, const struct digest *digest) {
    struct stamp now;
    struct file_facts facts;
    if (cache->disk->look(path, &now) < 0 || !stamp_equal(&now, stamp))
        return -ESTALE;
    bool is_read_once =
        stamp->size >= CONFIRMED_ONCE_BYTES || is_installed_program(cache, path, stamp);
    int r = is_read_once ? metadata_cache_get(cache, path, stamp, &facts)
                         : get(cache, path, stamp, DEMAND_READING, &facts);
    if (r < 0)
        return -ESTALE;
    return digest_equal(&facts.digest, digest) ? 0 : -EBADMSG;
}

void metadata_cache_add_product(struct metadata_cache *cache, int fd,
                                const struct artifact *artifact) {
    struct marker_scan scan = marker_scan_head(fd);
    struct file_facts facts = {artifact->digest, artifact->digest, artifact->checksum,
                               .has_checksum = true};
    if (scan.is_binary && !scan.found)
        remember_product(cache, artifact->size, &facts);
}
