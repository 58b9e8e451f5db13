#include "services/heap/preload/tracker.h"

#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <sys/auxv.h>

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/heap/ledger_writer/blocks.h"
#include "services/heap/ledger_writer/pages.h"
#include "services/heap/ledger_writer/regions.h"
#include "services/heap/preload/filter.h"
#include "services/heap/preload/sampler.h"
#include "services/heap/preload/startup.h"
#include "services/heap/preload/walker.h"

enum {
    FORK_WAIT_NS = 100 * 1000,
    MAX_FORK_WAITS = 2000,
    MAX_LOGGED_FRAMES = 32,
    MAX_SPINS = 200,
};

struct filter filter;

static struct tracker {
    pthread_mutex_t lock;
    unsigned fork_count; /* under way */
    pid_t process_id;    /* that has tried to open a ledger */
    struct ledger ledger;
    struct blocks blocks;
    struct regions regions;
    struct walker walker;
} * tracker;

/* --- The lock. */

/* AUTO(visit) ends one. */
struct visit {
    bool has_lock;
    int saved_errno;
    int64_t now_ns;
    bool holds_signals;
    uint64_t signals; /* that were blocked before */
};

static void visit_cleanup(struct visit *visit) {
    if (visit->has_lock) {
        pthread_mutex_unlock(&tracker->lock);
        this_thread.is_inside = false;
    }
    if (visit->holds_signals)
        syscall(SYS_rt_sigprocmask, (long)SIG_SETMASK, &visit->signals, NULL,
                sizeof(visit->signals));
    if (visit->has_lock)
        errno = visit->saved_errno;
}

/* A garbage collector may stop the thread that has the lock, and then map memory. Such a collector
 * avoids malloc, whose locks are the same danger; so only a call on mappings `may_give_up`. */
static bool lock(bool may_give_up) {
    /* A sample is over sooner than a sleep. */
    for (int spins = 0; spins < MAX_SPINS; spins++, __builtin_ia32_pause())
        if (pthread_mutex_trylock(&tracker->lock) == 0)
            return true;
    if (!may_give_up)
        return pthread_mutex_lock(&tracker->lock) == 0;
    struct timespec deadline = timespec_from_ns(clock_monotonic_ns() + NS_PER_SECOND);
    if (pthread_mutex_clocklock(&tracker->lock, CLOCK_MONOTONIC, &deadline) == 0)
        return true;
    if (tracker->ledger.header)
        __atomic_add_fetch(&tracker->ledger.header->lost_count, 1, __ATOMIC_RELAXED);
    tracker_save_header();
    return false;
}

static struct visit enter_for(enum account account) {
    if (!tracker || this_thread.is_inside || startup.is_inert)
        return (struct visit){0};
    struct visit visit = {.saved_errno = errno, .holds_signals = account == ACCOUNT_MAPPED};
    /* A handler may leave mmap by siglongjmp, as it may not leave malloc. */
    if (visit.holds_signals)
        syscall(SYS_rt_sigprocmask, (long)SIG_BLOCK, &(uint64_t){UINT64_MAX}, &visit.signals,
                sizeof(visit.signals));
    this_thread.is_inside = true;
    visit.has_lock = lock(account == ACCOUNT_MAPPED);
    this_thread.is_inside = visit.has_lock;
    visit.now_ns = clock_monotonic_ns();
    return visit;
}

static struct visit enter(void) {
    return enter_for(ACCOUNT_HEAP);
}

/* --- Forks. A child must not inherit a lock of libunwind's, so that is left alone meanwhile. To
 * hold our own lock across the fork would do that too, but could deadlock with other handlers. */

static void before_fork(void) {
    AUTO(visit) struct visit visit = enter();
    this_thread.is_forking = visit.has_lock;
    __atomic_add_fetch(&tracker->fork_count, visit.has_lock, __ATOMIC_RELAXED);
}

static void after_fork_in_parent(void) {
    __atomic_sub_fetch(&tracker->fork_count, MOVE_LEAVING(this_thread.is_forking, false),
                       __ATOMIC_RELAXED);
}

static void after_fork_in_child(void) {
    this_thread.is_forking = false;
    if (!startup.is_inert)
        sampler_reseed();
}

static bool is_forking(void) {
    return __atomic_load_n(&tracker->fork_count, __ATOMIC_RELAXED) > 0;
}

/* --- The ledger. */

static int open_ledger(int64_t now_ns) {
    struct ledger_header header;
    tracker->process_id = getpid();
    startup_describe(&header);
    int r = ledger_open(&tracker->ledger, startup.session, &header,
                        startup.sampling.max_ledger_bytes, now_ns);
    if (r == -ENOENT) {
        AUTO(fd) int session = startup_replace_session();
        if (session >= 0)
            r = ledger_open(&tracker->ledger, startup.session, &header,
                            startup.sampling.max_ledger_bytes, now_ns);
    }
    /* The collector looks into the first module for an allocator. */
    if (r == 0)
        modules_find(&tracker->walker.modules, &tracker->ledger, getauxval(AT_ENTRY));
    return r;
}

struct open_request {
    int64_t now_ns;
    int result;
};

static void run_open_request(void *context) {
    struct open_request *request = context;
    request->result = open_ledger(request->now_ns);
}

static int open_ledger_aside(int64_t now_ns) {
    struct open_request request = {.now_ns = now_ns};
    side_stack_run(&tracker->walker.side_stack, run_open_request, &request);
    return request.result;
}

/* Returns whether there is a ledger. */
static bool need_ledger(const struct visit *visit) {
    if (visit->has_lock && !tracker->process_id)
        open_ledger_aside(visit->now_ns);
    return visit->has_lock && tracker->ledger.header;
}

int tracker_start(void) {
    struct tracker *made = tracker ?: pages_map(sizeof(*made), -1, MADV_NORMAL);
    if (!made || madvise(made, sizeof(*made), MADV_WIPEONFORK) < 0)
        return negative_errno();
    if (!tracker)
        pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    tracker = made;
    pthread_mutex_lock(&tracker->lock);
    int r = open_ledger_aside(clock_monotonic_ns());
    pthread_mutex_unlock(&tracker->lock);
    return r;
}

struct ledger_header *tracker_header(void) {
    return tracker && !startup.is_confined && tracker->process_id == getpid()
               ? tracker->ledger.header
               : NULL;
}

struct ledger_header *tracker_need_header(void) {
    AUTO(visit) struct visit visit = enter();
    return need_ledger(&visit) ? tracker->ledger.header : NULL;
}

void tracker_set_ending(enum ledger_ending ending) {
    struct ledger_header *header = tracker_header();
    if (!header)
        return;
    header->latest_ns = (uint64_t)(clock_monotonic_ns() - tracker->ledger.start_ns);
    header->ending = ending;
    tracker_save_header();
}

void tracker_save_header(void) {
    if (tracker && !startup.is_confined)
        ledger_save_header(&tracker->ledger);
}

void tracker_count_unseen_child(void) {
    if (tracker && tracker->ledger.header)
        __atomic_add_fetch(&tracker->ledger.header->unseen_child_count, 1, __ATOMIC_RELAXED);
    tracker_save_header();
}

/* --- Stacks. */

/* Lets a fork pass first, which makes for a whole stack; but the fork may be waiting for a lock
 * that this thread holds. */
static struct visit enter_to_walk(enum account account) {
    struct timespec pause = timespec_from_ns(FORK_WAIT_NS);
    for (int i = 0; i < MAX_FORK_WAITS && tracker && !startup.is_inert && is_forking() &&
                    !this_thread.is_forking && !this_thread.is_inside;
         i++) {
        int saved = errno;
        syscall(SYS_nanosleep, &pause, NULL); /* the C library's could cancel the thread */
        errno = saved;
    }
    return enter_for(account);
}

static uint32_t find_stack(enum account account) {
    struct walker *walker = &tracker->walker;
    walker_walk(walker, &tracker->ledger, !is_forking());
    return ledger_find_stack(&tracker->ledger, account, walker->frames, walker->depth);
}

/* --- Blocks. */

static bool take(uint64_t address, struct block *ret) {
    if (!blocks_take(&tracker->blocks, address, ret))
        return false;
    filter_change((const void *)address, -1);
    return true;
}

static bool put(const struct block *block, int64_t now_ns) {
    /* One that was freed in some way that is not seen here. */
    struct block stale;
    if (take(block->address, &stale))
        ledger_count_free(&tracker->ledger, ACCOUNT_HEAP, &stale, true, now_ns);
    if (!blocks_put(&tracker->blocks, block)) {
        tracker->ledger.header->lost_count++;
        return false;
    }
    filter_change((const void *)block->address, 1);
    return true;
}

void tracker_add(const void *block, size_t size, float probability, const struct block *old) {
    AUTO(visit) struct visit visit = enter_to_walk(ACCOUNT_HEAP);
    if (!need_ledger(&visit))
        return;
    if (old)
        ledger_count_free(&tracker->ledger, ACCOUNT_HEAP, old, false, visit.now_ns);
    struct block sample =
        block_of((uintptr_t)block, size, probability, old ? old->stack : find_stack(ACCOUNT_HEAP),
                 old ? old->born_ns : visit.now_ns);
    if (put(&sample, visit.now_ns))
        ledger_count_allocation(&tracker->ledger, ACCOUNT_HEAP, &sample, visit.now_ns);
}

void tracker_release(const void *block) {
    AUTO(visit) struct visit visit = enter();
    struct block sample;
    if (visit.has_lock && take((uintptr_t)block, &sample))
        ledger_count_free(&tracker->ledger, ACCOUNT_HEAP, &sample, true, visit.now_ns);
}

bool tracker_take(const void *block, struct block *ret) {
    AUTO(visit) struct visit visit = enter();
    return visit.has_lock && take((uintptr_t)block, ret);
}

void tracker_put_back(const struct block *old) {
    AUTO(visit) struct visit visit = enter();
    if (visit.has_lock)
        put(old, visit.now_ns);
}

void tracker_count_free(const struct block *old, bool ends_life) {
    AUTO(visit) struct visit visit = enter();
    if (visit.has_lock)
        ledger_count_free(&tracker->ledger, ACCOUNT_HEAP, old, ends_life, visit.now_ns);
}

/* --- Refusals. */

struct refusal {
    struct side_stack side_stack;
    size_t size;
    size_t depth;
    uint64_t frames[MAX_LOGGED_FRAMES];
    uint64_t addresses[MAX_LOGGED_FRAMES];
};

/* Returns what there is to log, in pages of its own, if its stack is new. */
static struct refusal *count_refusal(size_t size) {
    AUTO(visit) struct visit visit = enter_to_walk(ACCOUNT_HEAP);
    const struct walker *walker = need_ledger(&visit) ? &tracker->walker : NULL;
    bool is_new = visit.has_lock;
    if (walker) {
        struct block block = block_of(0, size, 1, find_stack(ACCOUNT_REFUSED), visit.now_ns);
        ledger_count_allocation(&tracker->ledger, ACCOUNT_REFUSED, &block, visit.now_ns);
        is_new = ledger_tally(&tracker->ledger, block.stack)->allocated.count == COUNT_UNIT;
    }
    struct refusal *refusal = is_new ? pages_new(sizeof(*refusal)) : NULL;
    if (!refusal)
        return NULL;
    refusal->size = size;
    if (walker) {
        refusal->depth = walker->depth < MAX_LOGGED_FRAMES ? walker->depth : MAX_LOGGED_FRAMES;
        memcpy(refusal->frames, walker->frames, sizeof(refusal->frames));
        memcpy(refusal->addresses, walker->addresses, sizeof(refusal->addresses));
    }
    return refusal;
}

static void log_refusal(void *context) {
    const struct refusal *refusal = context;
    startup_log("refused an allocation of %zu bytes in process %d, as the limit is %" PRIu64
                "; `kiln heap top %s` names its stack:",
                refusal->size, getpid(), startup.sampling.max_allocation_bytes,
                path_basename(startup.session));
    for (size_t i = 0; i < refusal->depth; i++) {
        char path[PATH_MAX];
        module_find_path(refusal->addresses[i], path);
        startup_log("  %s+0x%" PRIx64, path, frame_address(refusal->frames[i]));
    }
}

/* It logs without the lock, since standard error may be slow. */
void tracker_refuse(size_t size) {
    struct refusal *refusal = count_refusal(size);
    if (!refusal)
        return;
    side_stack_run(&refusal->side_stack, log_refusal, refusal);
    pages_free(refusal, sizeof(*refusal));
}

/* --- Mappings. */

void tracker_map(const void *address, size_t size) {
    AUTO(visit) struct visit visit = enter_to_walk(ACCOUNT_MAPPED);
    if (need_ledger(&visit))
        regions_add(&tracker->regions, &tracker->ledger,
                    block_of((uintptr_t)address, size, 1, find_stack(ACCOUNT_MAPPED), visit.now_ns),
                    visit.now_ns);
}

void tracker_unmap(const void *address, size_t size) {
    AUTO(visit) struct visit visit = enter_for(ACCOUNT_MAPPED);
    if (visit.has_lock)
        regions_remove(&tracker->regions, &tracker->ledger, (uintptr_t)address, size, visit.now_ns);
}

void *tracker_remap(const struct remapping *call) {
    AUTO(visit) struct visit visit = enter_for(ACCOUNT_MAPPED);
    void *moved = call->carry_out(call);
    visit.saved_errno = errno;
    if (visit.has_lock && moved != MAP_FAILED)
        regions_move(&tracker->regions, &tracker->ledger, (uintptr_t)call->from,
                     call->flags & MREMAP_DONTUNMAP ? 0 : call->old_size, (uintptr_t)moved,
                     call->size, visit.now_ns);
    return moved;
}
