#include "services/cache/daemon/store/maintenance.h"

#include <pthread.h>
#include <sys/statvfs.h>

#include "libs/base/chore.h"
#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "libs/base/text.h"
#include "services/cache/action/layout.h"
#include "services/cache/daemon/store/cold.h"
#include "services/cache/daemon/store/spares.h"
#include "services/cache/daemon/store/store_files.h"

#define FIRST_DELAY_NS (60 * NS_PER_SECOND)
#define HOUR_NS (3600 * NS_PER_SECOND)

enum {

    /* Of the limit. Evicting a tenth at once makes the walks rare. */
    SLACK_SHARE = 10,
    /* Hints must outlive their entries, to tell of their eviction, so they have a share to
     * themselves. */
    HINT_SHARE = 16,
    /* Of the limit, at most. */
    SPARE_SHARE = 4,
    /* Of the disk. */
    RESERVE_SHARE = 50,
    MAX_RESERVE_BYTES = 256 << 20,
    /* No spare is made that would leave less than so many reserves free. */
    SPARE_RESERVES = 8,
};

static const char *const entry_areas[] = {COMMANDS_DIR, IMPORTED_DIR, ARTIFACTS_DIR, NULL};
static const char *const spare_areas[] = {SPARES_DIR, NULL};
static const char *const hint_areas[] = {SIBLINGS_DIR, HISTORY_DIR, RETIRED_DIR, DIGESTS_DIR, NULL};

struct maintenance {
    struct maintenance_options options;
    struct chore *evictor;
    struct chore *compressor;
    struct chore *use_marker;
    struct spares *spares;
    pthread_mutex_t mutex;
    struct buffer used; /* struct stored_path, under the mutex */
    pthread_mutex_t marking;
    atomic_bool is_measured;
    /* The size at the latest walk, plus the growth since that began, is never too low. */
    _Atomic uint64_t measured_bytes;
    _Atomic uint64_t growth_bytes;
    /* The spares' part is counted apart, and in the same way. Hits take spares away unseen, and
     * finding that out is a walk of the spares alone. */
    _Atomic uint64_t spare_bytes;
    _Atomic uint64_t spare_growth_bytes;
    atomic_bool spares_need_room;
};

struct space {
    uint64_t free_bytes;
    uint64_t reserve_bytes;
};

static struct space space_of(const struct maintenance *maintenance) {
    struct statvfs disk;
    if (fstatvfs(maintenance->options.dir_fd, &disk) < 0 || disk.f_blocks == 0)
        return (struct space){UINT64_MAX, 0};
    uint64_t reserve = disk.f_blocks * disk.f_frsize / RESERVE_SHARE;
    return (struct space){disk.f_bavail * disk.f_frsize,
                          reserve < MAX_RESERVE_BYTES ? reserve : MAX_RESERVE_BYTES};
}

/* --- Uses. */

static void mark_uses(void *context, const atomic_bool *stop) {
    struct maintenance *maintenance = context;
    pthread_mutex_lock(&maintenance->marking);
    pthread_mutex_lock(&maintenance->mutex);
    AUTO(buffer) struct buffer used = maintenance->used;
    maintenance->used = (struct buffer){0};
    pthread_mutex_unlock(&maintenance->mutex);
    const struct stored_path *paths = (const void *)used.data;
    for (size_t i = 0; i < used.size / sizeof(*paths); i++)
        store_files_touch(maintenance->options.dir_fd, paths[i].text);
    pthread_mutex_unlock(&maintenance->marking);
}

void maintenance_note_use(struct maintenance *maintenance, const char *area,
                          const struct digest *name) {
    struct stored_path path = stored_path_of(area, name);
    pthread_mutex_lock(&maintenance->mutex);
    buffer_append(&maintenance->used, &path, sizeof(path));
    pthread_mutex_unlock(&maintenance->mutex);
}

/* --- Eviction. One walk finds the time before which files must go, and a second removes those that
 * are still that old. So no names are kept in memory. */

struct use {
    int64_t time_ns;
    uint64_t bytes;
};

struct walk {
    struct maintenance *maintenance;
    const atomic_bool *stop;
    struct buffer uses;
    uint64_t bytes;
    int64_t cutoff_ns;
    uint64_t max_file_bytes;
    struct tally tally;
};

static int walk_areas(struct walk *walk, const char *const *areas, stored_file_visitor *visit) {
    for (; *areas; areas++) {
        int r = store_files_visit(walk->maintenance->options.dir_fd, *areas, visit, walk);
        if (r < 0)
            return r;
    }
    return 0;
}

static void walk_cleanup(struct walk *walk) {
    if (walk->tally.evicted_file_count || walk->tally.compressed_file_count)
        counters_add(walk->maintenance->options.counters, &walk->tally);
    buffer_cleanup(&walk->uses);
}

static bool evict_file(struct walk *walk, const struct stored_file *file) {
    if (unlinkat(walk->maintenance->options.dir_fd, file->path, 0) < 0)
        return false;
    /* No hit is lost with a spare. */
    if (!text_after(file->path, SPARES_DIR)) {
        walk->tally.evicted_file_count++;
        walk->tally.evicted_bytes += (uint64_t)file->status.st_size;
    }
    return true;
}

static int add_use(void *context, const struct stored_file *file) {
    struct walk *walk = context;
    struct use use = {store_files_last_use_ns(&file->status), (uint64_t)file->status.st_size};
    /* Stored under a higher limit. All older files would go before it, and then it would too. */
    if (use.bytes > walk->max_file_bytes && evict_file(walk, file))
        return 0;
    buffer_append(&walk->uses, &use, sizeof(use));
    walk->bytes += use.bytes;
    if (*walk->stop)
        return -ECANCELED;
    return walk->uses.failed ? -ENOMEM : 0;
}

static int remove_if_old(void *context, const struct stored_file *file) {
    struct walk *walk = context;
    uint64_t bytes = (uint64_t)file->status.st_size;
    if (store_files_last_use_ns(&file->status) <= walk->cutoff_ns && evict_file(walk, file))
        walk->bytes -= bytes < walk->bytes ? bytes : walk->bytes;
    return *walk->stop ? -ECANCELED : 0;
}

static int compare_uses(const void *a, const void *b) {
    int64_t first = ((const struct use *)a)->time_ns;
    int64_t second = ((const struct use *)b)->time_ns;
    return (first > second) - (first < second);
}

static uint64_t less_slack(uint64_t bytes) {
    return bytes - bytes / SLACK_SHARE;
}

/* Brings the areas below `max_bytes`, and frees `wanted_bytes` at least. Returns their size. */
static uint64_t trim(struct maintenance *maintenance, const char *const *areas, uint64_t max_bytes,
                     uint64_t wanted_bytes, const atomic_bool *stop) {
    uint64_t target = less_slack(max_bytes);
    AUTO(walk)
    struct walk walk = {maintenance, stop, .cutoff_ns = INT64_MIN, .max_file_bytes = target};
    if (walk_areas(&walk, areas, add_use) < 0 || walk.uses.size == 0)
        return walk.bytes;
    if (walk.bytes > max_bytes && walk.bytes - target > wanted_bytes)
        wanted_bytes = walk.bytes - target;
    if (wanted_bytes == 0)
        return walk.bytes;
    struct use *uses = (struct use *)walk.uses.data;
    size_t count = walk.uses.size / sizeof(*uses);
    qsort(uses, count, sizeof(*uses), compare_uses);
    uint64_t freed_bytes = 0;
    for (size_t i = 0; i < count && freed_bytes < wanted_bytes; i++) {
        walk.cutoff_ns = uses[i].time_ns;
        freed_bytes += uses[i].bytes;
    }
    walk_areas(&walk, areas, remove_if_old);
    return walk.bytes;
}

static uint64_t limit_of(const struct maintenance *maintenance) {
    return maintenance->options.max_size_bytes ?: UINT64_MAX;
}

static uint64_t size_without_spares(const struct maintenance *maintenance) {
    return maintenance->measured_bytes + maintenance->growth_bytes;
}

static uint64_t size_of_spares(const struct maintenance *maintenance) {
    return maintenance->spare_bytes + maintenance->spare_growth_bytes;
}

/* How much is to be freed for the disk's sake. */
static uint64_t shortage_of(const struct maintenance *maintenance) {
    struct space space = space_of(maintenance);
    return space.free_bytes < 2 * space.reserve_bytes ? 3 * space.reserve_bytes - space.free_bytes
                                                      : 0;
}

/* Spares get what the rest leaves of the size that an eviction aims at. */
static uint64_t room_for_spares(const struct maintenance *maintenance) {
    uint64_t target = less_slack(limit_of(maintenance));
    uint64_t taken = size_without_spares(maintenance);
    uint64_t left = taken < target ? target - taken : 0;
    uint64_t share = limit_of(maintenance) / SPARE_SHARE;
    return left < share ? left : share;
}

static bool needs_eviction(const struct maintenance *maintenance) {
    return !maintenance->is_measured || shortage_of(maintenance) > 0 ||
           size_without_spares(maintenance) + size_of_spares(maintenance) > limit_of(maintenance);
}

static void trim_spares(struct maintenance *maintenance, uint64_t max_bytes, uint64_t wanted_bytes,
                        const atomic_bool *stop) {
    uint64_t growth_bytes = atomic_exchange(&maintenance->spare_growth_bytes, 0);
    maintenance->spare_bytes += growth_bytes;
    maintenance->spare_bytes = trim(maintenance, spare_areas, max_bytes, wanted_bytes, stop);
}

static void evict(void *context, const atomic_bool *stop) {
    struct maintenance *maintenance = context;
    /* The oldest spares make way, a quarter of their room at a time, so that such walks
     * are rare. */
    if (maintenance->spares_need_room) {
        trim_spares(maintenance, room_for_spares(maintenance) / 4 * 3, 0, stop);
        maintenance->spares_need_room = false;
    }
    if (!needs_eviction(maintenance))
        return;
    /* A full disk takes its room from the spares first. */
    trim_spares(maintenance, room_for_spares(maintenance), shortage_of(maintenance), stop);
    if (!needs_eviction(maintenance))
        return;
    mark_uses(maintenance, stop);
    uint64_t growth_bytes = maintenance->growth_bytes;
    uint64_t hint_bytes =
        trim(maintenance, hint_areas, limit_of(maintenance) / HINT_SHARE, 0, stop);
    maintenance->measured_bytes =
        hint_bytes + trim(maintenance, entry_areas, limit_of(maintenance) - hint_bytes,
                          shortage_of(maintenance), stop);
    maintenance->growth_bytes -= growth_bytes;
    maintenance->is_measured = true;
    trim_spares(maintenance, room_for_spares(maintenance), 0, stop);
}

/* --- Spares. */

static bool has_room_for_spare(const struct maintenance *maintenance, uint64_t bytes) {
    return size_of_spares(maintenance) + bytes <= room_for_spares(maintenance);
}

/* The spares' thread may get no processor for long, so it holds nothing that the evictor needs. */
static void await_evictor(struct maintenance *maintenance, const atomic_bool *stop) {
    chore_hasten(maintenance->evictor);
    while (!*stop && (!maintenance->is_measured || maintenance->spares_need_room))
        clock_sleep_ns(NS_PER_MS);
}

static bool reserve_for_spare(void *context, uint64_t bytes, const atomic_bool *stop) {
    struct maintenance *maintenance = context;
    if (!maintenance->is_measured)
        await_evictor(maintenance, stop);
    struct space space = space_of(maintenance);
    if (bytes > room_for_spares(maintenance) / 4 ||
        space.free_bytes < bytes + SPARE_RESERVES * space.reserve_bytes)
        return false;
    if (!has_room_for_spare(maintenance, bytes)) {
        maintenance->spares_need_room = true;
        await_evictor(maintenance, stop);
    }
    if (*stop || !has_room_for_spare(maintenance, bytes))
        return false;
    maintenance->spare_growth_bytes += bytes;
    return true;
}

/* --- Compression. */

static int compress_if_cold(void *context, const struct stored_file *file) {
    struct walk *walk = context;
    if (store_files_last_use_ns(&file->status) <= walk->cutoff_ns &&
        !text_ends_with(file->path, COLD_SUFFIX) &&
        maintenance_has_room(walk->maintenance, (uint64_t)file->status.st_size) &&
        cold_compress(walk->maintenance->options.dir_fd, file->path, walk->stop) > 0)
        walk->tally.compressed_file_count++;
    return *walk->stop ? -ECANCELED : 0;
}

static void compress_cold_files(void *context, const atomic_bool *stop) {
    struct maintenance *maintenance = context;
    int64_t cold_ns = maintenance->options.cold_seconds * NS_PER_SECOND;
    AUTO(walk)
    struct walk walk = {maintenance, stop, .cutoff_ns = clock_read_ns(CLOCK_REALTIME) - cold_ns};
    walk_areas(&walk, entry_areas, compress_if_cold);
    walk_areas(&walk, spare_areas, remove_if_old);
}

static int start_compressor(struct maintenance *maintenance) {
    int64_t cold_ns = maintenance->options.cold_seconds * NS_PER_SECOND;
    if (cold_ns == 0)
        return 0;
    struct chore_options options = {
        .work = compress_cold_files,
        .context = maintenance,
        .first_delay_ns = cold_ns < FIRST_DELAY_NS ? cold_ns : FIRST_DELAY_NS,
        .interval_ns = cold_ns < HOUR_NS ? cold_ns : HOUR_NS,
        .only_when_idle = true,
    };
    return chore_new(&options, &maintenance->compressor);
}

int maintenance_new(const struct maintenance_options *options, struct maintenance **ret) {
    AUTO(maintenance) struct maintenance *maintenance = malloc(sizeof(*maintenance));
    if (!maintenance)
        return -ENOMEM;
    *maintenance = (struct maintenance){*options, .mutex = PTHREAD_MUTEX_INITIALIZER,
                                        .marking = PTHREAD_MUTEX_INITIALIZER};
    int r = chore_new(&(struct chore_options){evict, maintenance, FIRST_DELAY_NS, HOUR_NS, false},
                      &maintenance->evictor);
    if (r < 0)
        return r;
    r = chore_new(
        &(struct chore_options){mark_uses, maintenance, NS_PER_SECOND, NS_PER_SECOND, false},
        &maintenance->use_marker);
    if (r < 0)
        return r;
    r = spares_new(&(struct spares_options){options->dir_fd, reserve_for_spare, maintenance},
                   &maintenance->spares);
    if (r < 0)
        return r;
    r = start_compressor(maintenance);
    if (r < 0)
        return r;
    *ret = MOVE(maintenance);
    return 0;
}

void maintenance_free(struct maintenance *maintenance) {
    if (!maintenance)
        return;
    spares_free(maintenance->spares);
    chore_free(maintenance->compressor);
    chore_free(maintenance->evictor);
    chore_free(maintenance->use_marker);
    mark_uses(maintenance, NULL);
    free(maintenance);
}

const char *maintenance_why_too_large(struct maintenance *maintenance, uint64_t bytes) {
    uint64_t limit = limit_of(maintenance);
    if (bytes > less_slack(limit - limit / HINT_SHARE))
        return "its outputs are too large for KILN_MAX_SIZE";
    /* A run may take the place of older ones on a full disk, but not that of most of them. */
    struct space space = space_of(maintenance);
    bool fills_disk =
        bytes > space.reserve_bytes && space.free_bytes < bytes + 2 * space.reserve_bytes;
    if (!fills_disk)
        return NULL;
    if (!maintenance->is_measured)
        chore_hasten(maintenance->evictor);
    bool can_fit = space.free_bytes > bytes + space.reserve_bytes;
    /* A run that is no larger than the store and does not fit has met a full disk, which is for
     * maintenance_has_room to find. */
    if (bytes <= size_without_spares(maintenance) / (can_fit ? 2 : 1))
        return NULL;
    return "its outputs are too large for the free space in KILN_DIR";
}

void maintenance_order_spare(struct maintenance *maintenance, const struct artifact *artifact) {
    spares_order(maintenance->spares, artifact);
}

bool maintenance_has_room(struct maintenance *maintenance, uint64_t bytes) {
    struct space space = space_of(maintenance);
    bool has_room = space.free_bytes > bytes + space.reserve_bytes;
    if (!has_room)
        maintenance_note_growth(maintenance, 0);
    return has_room;
}

void maintenance_note_growth(struct maintenance *maintenance, uint64_t bytes) {
    maintenance->growth_bytes += bytes;
    if (needs_eviction(maintenance))
        chore_hasten(maintenance->evictor);
}
