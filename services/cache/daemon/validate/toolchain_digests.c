#include "services/cache/daemon/validate/toolchain_digests.h"

#include <fcntl.h>

#include "libs/base/chore.h"
#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/lock.h"
#include "libs/base/sha256.h"
#include "services/cache/action/input_set.h"
#include "services/cache/tools/markers.h"

#define QUIET_NS (5 * NS_PER_SECOND)

enum {
    /* Of the rules by which a stamp is a proof (stamp.h). Digests kept under others are
     * not found. */
    RULES_VERSION = 2,
    MIN_BYTES = 1 << 20,
    /* A build's own products are younger, or are hashed as its outputs. */
    MIN_AGE_SECONDS = 3600,
    MAX_FILES = 1024,
    MAX_POSTPONED_COUNT = 12,
};

struct known_file {
    char *path;
    struct stamp stamp;
};

struct toolchain_digests {
    struct local_store *store;
    const struct disk *disk;
    struct chore *reader;
    int64_t old_before_ns;   /* a test's word that what changed before this time is old, or 0 */
    pthread_mutex_t mutex;   /* for adding files, which do not change after that */
    pthread_mutex_t reading; /* for those who cannot wait for the reader */
    atomic_size_t count;
    atomic_bool was_asked;
    /* The reader's own. */
    size_t read_count;
    unsigned postponed_count;
    struct known_file files[MAX_FILES];
};

static const atomic_bool never;

static struct digest key_of(const struct stamp *stamp) {
    uint8_t storage[80];
    AUTO(buffer) struct buffer encoded = BUFFER_ON(storage);
    buffer_put_number(&encoded, RULES_VERSION);
    stamp_encode(stamp, &encoded);
    return sha256_of(buffer_span(&encoded));
}

bool toolchain_digests_find(const struct toolchain_digests *digests, const struct stamp *stamp,
                            struct digest *ret) {
    struct digest key = key_of(stamp);
    AUTO(hint_list) struct hint_list found;
    local_store_load_hints(digests->store, HINT_DIGEST, &key, &found);
    if (found.count == 0 || found.items[0].size != sizeof(*ret))
        return false;
    memcpy(ret, found.items[0].data, sizeof(*ret));
    return true;
}

static int open_with_stamp(const char *path, const struct stamp *stamp) {
    AUTO(fd) int fd = file_open_plain(AT_FDCWD, path, 0);
    return fd >= 0 && stamp_is_of(stamp, fd) ? MOVE_FD(fd) : -ESTALE;
}

static void read_file(const struct toolchain_digests *digests, const struct known_file *file,
                      const atomic_bool *stop) {
    struct digest digest;
    AUTO(fd) int fd = open_with_stamp(file->path, &file->stamp);
    if (fd < 0 || toolchain_digests_find(digests, &file->stamp, &digest))
        return;
    struct sha256 hash;
    sha256_start(&hash);
    char piece[64 * 1024];
    ssize_t count = 1;
    while (!*stop && (count = fd_read_full(fd, piece, sizeof(piece))) > 0)
        sha256_add(&hash, (struct span){piece, (size_t)count});
    digest = sha256_finish(&hash);
    struct digest key = key_of(&file->stamp);
    if (count == 0 && stamp_is_of(&file->stamp, fd))
        local_store_set_hint(digests->store, HINT_DIGEST, &key,
                             (struct span){&digest, sizeof(digest)});
}

bool toolchain_digests_get(struct toolchain_digests *digests, const char *path,
                           const struct stamp *stamp, struct digest *ret) {
    if (toolchain_digests_find(digests, stamp, ret))
        return true;
    HOLD(&digests->reading);
    read_file(digests, &(struct known_file){(char *)path, *stamp}, &never);
    return toolchain_digests_find(digests, stamp, ret);
}

static void read_files(struct toolchain_digests *digests, const atomic_bool *stop) {
    while (digests->read_count < digests->count) {
        read_file(digests, &digests->files[digests->read_count], stop);
        if (*stop)
            return;
        digests->read_count++;
    }
}

/* Even an idle core may share its hardware with a busy one, so let a short build end first. */
static void read_when_quiet(void *context, const atomic_bool *stop) {
    struct toolchain_digests *digests = context;
    bool is_busy = atomic_exchange(&digests->was_asked, false);
    digests->postponed_count =
        digests->read_count < digests->count ? digests->postponed_count + 1 : 0;
    if (!is_busy || digests->postponed_count > MAX_POSTPONED_COUNT)
        read_files(digests, stop);
}

int toolchain_digests_new(struct local_store *store, const struct disk *disk,
                          struct toolchain_digests **ret) {
    AUTO(memory) struct toolchain_digests *digests = calloc(1, sizeof(*digests));
    if (!digests)
        return -ENOMEM;
    digests->store = store;
    digests->disk = disk;
    const char *old_before = getenv("KILN_TEST_OLD_BEFORE_SECS") ?: "0";
    digests->old_before_ns = timespec_to_ns((struct timespec){strtol(old_before, NULL, 10), 0});
    pthread_mutex_init(&digests->mutex, NULL);
    pthread_mutex_init(&digests->reading, NULL);
    int r = chore_new(&(struct chore_options){read_when_quiet, digests, QUIET_NS, QUIET_NS, true},
                      &digests->reader);
    if (r < 0)
        return r;
    *ret = MOVE(digests);
    return 0;
}

void toolchain_digests_free(struct toolchain_digests *digests) {
    if (!digests)
        return;
    chore_free(digests->reader);
    /* The next daemon may be on a new machine, which has these files under other stamps. */
    read_files(digests, &never);
    for (size_t i = 0; i < digests->count; i++)
        free(digests->files[i].path);
    free(digests);
}

static bool is_known(const struct toolchain_digests *digests, const struct stamp *stamp) {
    for (size_t i = 0, count = digests->count; i < count; i++)
        if (stamp_equal(&digests->files[i].stamp, stamp))
            return true;
    return false;
}

/* Any file but a plain binary has to be searched for markers. */
static bool can_wait(const struct disk *disk, const char *path, const struct stamp *stamp) {
    AUTO(fd) int fd = file_open_plain(AT_FDCWD, path, 0);
    if (fd < 0 || !disk->arm(fd, stamp, disk->now_ns(), false) || !stamp_is_of(stamp, fd) ||
        disk->proof_of_file(fd, stamp) != PROOF_LASTING)
        return false;
    struct marker_scan scan = marker_scan_head(fd);
    return scan.is_binary && !scan.found;
}

bool toolchain_digests_defer(struct toolchain_digests *digests, const char *path,
                             const struct stamp *stamp) {
    int64_t now_ns = digests->disk->now_ns();
    bool is_old = stamp->ctime_ns <= now_ns - MIN_AGE_SECONDS * NS_PER_SECOND ||
                  stamp->ctime_ns < digests->old_before_ns;
    if (stamp->size < MIN_BYTES || !is_old)
        return false;
    digests->was_asked = true;
    if (is_known(digests, stamp))
        return true;
    if (!can_wait(digests->disk, path, stamp))
        return false;
    pthread_mutex_lock(&digests->mutex);
    size_t count = digests->count;
    char *copy = count < MAX_FILES ? strdup(path) : NULL;
    if (copy) {
        digests->files[count] = (struct known_file){copy, *stamp};
        digests->count = count + 1;
    }
    pthread_mutex_unlock(&digests->mutex);
    return copy;
}
