#include "services/cache/daemon/store/upkeep.h"

#include <pthread.h>
#include <sys/statvfs.h>

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "libs/base/text.h"
#include "services/cache/action/layout.h"
#include "services/cache/daemon/store/chore.h"
#include "services/cache/daemon/store/cold.h"
#include "services/cache/daemon/store/spares.h"
#include "services/cache/daemon/store/store_files.h"

#define HOUR_NS (3600 * NS_PER_SECOND)

enum {
    FIRST_DELAY_SECONDS = 60,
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

static const char *const entry_areas[] = {COMMANDS_DIR, ARTIFACTS_DIR, NULL};
static const char *const spare_areas[] = {SPARES_DIR, NULL};
static const char *const hint_areas[] = {SIBLINGS_DIR, HISTORY_DIR, DIGESTS_DIR, NULL};

struct upkeep {
    struct upkeep_options options;
    struct chore *evictor;
    struct chore *freezer;
    struct chore *marker;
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

static struct space space_of(const struct upkeep *upkeep) {
    struct statvfs disk;
    if (fstatvfs(upkeep->options.dir_fd, &disk) < 0 || disk.f_blocks == 0)
        return (struct space){UINT64_MAX, 0};
    uint64_t reserve = disk.f_blocks * disk.f_frsize / RESERVE_SHARE;
    return (struct space){disk.f_bavail * disk.f_frsize,
                          reserve < MAX_RESERVE_BYTES ? reserve : MAX_RESERVE_BYTES};
}

/* --- Uses. */

static void mark_uses(void *context, const atomic_bool *stop) {
    struct upkeep *upkeep = context;
    pthread_mutex_lock(&upkeep->marking);
    pthread_mutex_lock(&upkeep->mutex);
    AUTO(buffer) struct buffer used = upkeep->used;
    upkeep->used = (struct buffer){0};
    pthread_mutex_unlock(&upkeep->mutex);
    const struct stored_path *paths = (const void *)used.data;
    for (size_t i = 0; i < used.size / sizeof(*paths); i++)
        store_files_touch(upkeep->options.dir_fd, paths[i].text);
    pthread_mutex_unlock(&upkeep->marking);
}

void upkeep_note_use(struct upkeep *upkeep, const char *area, const struct digest *name) {
    struct stored_path path = stored_path_of(area, name);
    pthread_mutex_lock(&upkeep->mutex);
    buffer_append(&upkeep->used, &path, sizeof(path));
    pthread_mutex_unlock(&upkeep->mutex);
}

/* --- Eviction. One walk finds the time before which files must go, and a second removes those that
 * are still that old. So no names are kept in memory. */

struct use {
    int64_t time_ns;
    uint64_t bytes;
};

struct walk {
    struct upkeep *upkeep;
    const atomic_bool *stop;
    struct buffer uses;
    uint64_t bytes;
    int64_t cutoff_ns;
    uint64_t max_file_bytes;
    struct tally tally;
};

static int walk_areas(struct walk *walk, const char *const *areas, stored_file_visitor *visit) {
    int r = 0;
    for (; *areas && r >= 0; areas++)
        r = store_files_visit(walk->upkeep->options.dir_fd, *areas, visit, walk);
    return r;
}

static void walk_cleanup(struct walk *walk) {
    if (walk->tally.evicted_file_count || walk->tally.compressed_file_count)
        counters_add(walk->upkeep->options.counters, &walk->tally);
    buffer_cleanup(&walk->uses);
}

static bool evict_file(struct walk *walk, const struct stored_file *file) {
    if (unlinkat(walk->upkeep->options.dir_fd, file->path, 0) < 0)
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
    return *walk->stop ? -ECANCELED : walk->uses.failed ? -ENOMEM : 0;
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
static uint64_t trim(struct upkeep *upkeep, const char *const *areas, uint64_t max_bytes,
                     uint64_t wanted_bytes, const atomic_bool *stop) {
    uint64_t target = less_slack(max_bytes);
    AUTO(walk) struct walk walk = {upkeep, stop, .cutoff_ns = INT64_MIN, .max_file_bytes = target};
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

static uint64_t limit_of(const struct upkeep *upkeep) {
    return upkeep->options.max_size_bytes ?: UINT64_MAX;
}

static uint64_t size_without_spares(const struct upkeep *upkeep) {
    return upkeep->measured_bytes + upkeep->growth_bytes;
}

static uint64_t size_of_spares(const struct upkeep *upkeep) {
    return upkeep->spare_bytes + upkeep->spare_growth_bytes;
}

/* How much is to be freed for the disk's sake. */
static uint64_t shortage_of(const struct upkeep *upkeep) {
    struct space space = space_of(upkeep);
    return space.free_bytes < 2 * space.reserve_bytes ? 3 * space.reserve_bytes - space.free_bytes
                                                      : 0;
}

/* Spares get what the rest leaves of the size that an eviction aims at. */
static uint64_t room_for_spares(const struct upkeep *upkeep) {
    uint64_t target = less_slack(limit_of(upkeep));
    uint64_t taken = size_without_spares(upkeep);
    uint64_t left = taken < target ? target - taken : 0;
    uint64_t share = limit_of(upkeep) / SPARE_SHARE;
    return left < share ? left : share;
}

static bool needs_eviction(const struct upkeep *upkeep) {
    return !upkeep->is_measured || shortage_of(upkeep) > 0 ||
           size_without_spares(upkeep) + size_of_spares(upkeep) > limit_of(upkeep);
}

static void trim_spares(struct upkeep *upkeep, uint64_t max_bytes, uint64_t wanted_bytes,
                        const atomic_bool *stop) {
    uint64_t growth_bytes = atomic_exchange(&upkeep->spare_growth_bytes, 0);
    upkeep->spare_bytes += growth_bytes;
    upkeep->spare_bytes = trim(upkeep, spare_areas, max_bytes, wanted_bytes, stop);
}

static void evict(void *context, const atomic_bool *stop) {
    struct upkeep *upkeep = context;
    /* The oldest spares make way, a quarter of their room at a time, so that such walks are rare.
     */
    if (upkeep->spares_need_room) {
        trim_spares(upkeep, room_for_spares(upkeep) / 4 * 3, 0, stop);
        upkeep->spares_need_room = false;
    }
    if (!needs_eviction(upkeep))
        return;
    /* A full disk takes its room from the spares first. */
    trim_spares(upkeep, room_for_spares(upkeep), shortage_of(upkeep), stop);
    if (!needs_eviction(upkeep))
        return;
    mark_uses(upkeep, stop);
    uint64_t growth_bytes = upkeep->growth_bytes;
    uint64_t hint_bytes = trim(upkeep, hint_areas, limit_of(upkeep) / HINT_SHARE, 0, stop);
    upkeep->measured_bytes = hint_bytes + trim(upkeep, entry_areas, limit_of(upkeep) - hint_bytes,
                                               shortage_of(upkeep), stop);
    upkeep->growth_bytes -= growth_bytes;
    upkeep->is_measured = true;
    trim_spares(upkeep, room_for_spares(upkeep), 0, stop);
}

/* --- Spares. */

static bool has_room_for_spare(const struct upkeep *upkeep, uint64_t bytes) {
    return size_of_spares(upkeep) + bytes <= room_for_spares(upkeep);
}

/* The spares' thread may get no processor for long, so it holds nothing that the evictor needs. */
static void await_evictor(struct upkeep *upkeep, const atomic_bool *stop) {
    chore_hasten(upkeep->evictor);
    while (!*stop && (!upkeep->is_measured || upkeep->spares_need_room))
        clock_sleep_ns(NS_PER_MS);
}

static bool reserve_for_spare(void *context, uint64_t bytes, const atomic_bool *stop) {
    struct upkeep *upkeep = context;
    if (!upkeep->is_measured)
        await_evictor(upkeep, stop);
    struct space space = space_of(upkeep);
    if (bytes > room_for_spares(upkeep) / 4 ||
        space.free_bytes < bytes + SPARE_RESERVES * space.reserve_bytes)
        return false;
    if (!has_room_for_spare(upkeep, bytes)) {
        upkeep->spares_need_room = true;
        await_evictor(upkeep, stop);
    }
    if (*stop || !has_room_for_spare(upkeep, bytes))
        return false;
    upkeep->spare_growth_bytes += bytes;
    return true;
}

/* --- Compression. */

static int freeze_if_cold(void *context, const struct stored_file *file) {
    struct walk *walk = context;
    if (store_files_last_use_ns(&file->status) <= walk->cutoff_ns &&
        !text_ends_with(file->path, COLD_SUFFIX) &&
        upkeep_has_room(walk->upkeep, (uint64_t)file->status.st_size) &&
        cold_freeze(walk->upkeep->options.dir_fd, file->path, walk->stop) > 0)
        walk->tally.compressed_file_count++;
    return *walk->stop ? -ECANCELED : 0;
}

static void freeze(void *context, const atomic_bool *stop) {
    struct upkeep *upkeep = context;
    int64_t cold_ns = upkeep->options.cold_seconds * NS_PER_SECOND;
    AUTO(walk)
    struct walk walk = {upkeep, stop, .cutoff_ns = clock_read_ns(CLOCK_REALTIME) - cold_ns};
    walk_areas(&walk, entry_areas, freeze_if_cold);
    walk_areas(&walk, spare_areas, remove_if_old);
}

int upkeep_new(const struct upkeep_options *options, struct upkeep **ret) {
    struct upkeep *upkeep = calloc(1, sizeof(*upkeep));
    if (!upkeep)
        return -ENOMEM;
    *upkeep = (struct upkeep){*options, .mutex = PTHREAD_MUTEX_INITIALIZER,
                              .marking = PTHREAD_MUTEX_INITIALIZER};
    struct chore_options chore = {evict, upkeep, FIRST_DELAY_SECONDS * NS_PER_SECOND, HOUR_NS,
                                  false};
    int r = chore_new(&chore, &upkeep->evictor);
    if (r == 0)
        r = chore_new(
            &(struct chore_options){mark_uses, upkeep, NS_PER_SECOND, NS_PER_SECOND, false},
            &upkeep->marker);
    if (r == 0)
        r = spares_new(&(struct spares_options){options->dir_fd, reserve_for_spare, upkeep},
                       &upkeep->spares);
    int64_t cold_ns = options->cold_seconds * NS_PER_SECOND;
    chore.work = freeze;
    chore.first_delay_ns = cold_ns < chore.first_delay_ns ? cold_ns : chore.first_delay_ns;
    chore.interval_ns = cold_ns < chore.interval_ns ? cold_ns : chore.interval_ns;
    chore.only_when_idle = true;
    if (r == 0 && cold_ns > 0)
        r = chore_new(&chore, &upkeep->freezer);
    if (r == 0)
        *ret = MOVE(upkeep);
    upkeep_free(upkeep);
    return r;
}

void upkeep_free(struct upkeep *upkeep) {
    if (!upkeep)
        return;
    spares_free(upkeep->spares);
    chore_free(upkeep->freezer);
    chore_free(upkeep->evictor);
    chore_free(upkeep->marker);
    mark_uses(upkeep, NULL);
    free(upkeep);
}

const char *upkeep_objection_to_size(struct upkeep *upkeep, uint64_t bytes) {
    uint64_t limit = limit_of(upkeep);
    if (bytes > less_slack(limit - limit / HINT_SHARE))
        return "its outputs are too large for KILN_MAX_SIZE";
    /* A run may take the place of older ones on a full disk, but not that of most of them. */
    struct space space = space_of(upkeep);
    bool fills_disk =
        bytes > space.reserve_bytes && space.free_bytes < bytes + 2 * space.reserve_bytes;
    if (!fills_disk)
        return NULL;
    if (!upkeep->is_measured)
        chore_hasten(upkeep->evictor);
    bool can_fit = space.free_bytes > bytes + space.reserve_bytes;
    /* A run that is no larger than the store and does not fit has met a full disk, which is for
     * upkeep_has_room to find. */
    if (bytes <= size_without_spares(upkeep) / (can_fit ? 2 : 1))
        return NULL;
    return "its outputs are too large for the free space in KILN_DIR";
}

void upkeep_order_spare(struct upkeep *upkeep, const struct artifact *artifact) {
    spares_order(upkeep->spares, artifact);
}

bool upkeep_has_room(struct upkeep *upkeep, uint64_t bytes) {
    struct space space = space_of(upkeep);
    bool has_room = space.free_bytes > bytes + space.reserve_bytes;
    if (!has_room)
        upkeep_note_growth(upkeep, 0);
    return has_room;
}

void upkeep_note_growth(struct upkeep *upkeep, uint64_t bytes) {
    upkeep->growth_bytes += bytes;
    if (needs_eviction(upkeep))
        chore_hasten(upkeep->evictor);
}
