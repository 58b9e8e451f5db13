#include "services/heap/preload/sampler.h"

#include <math.h>
#include <stdatomic.h>
#include <unistd.h>
#include <x86intrin.h>

#include "services/heap/preload/startup.h"

enum {
    /* While it is off, a thread looks this often whether it still is. */
    IDLE_BYTES = 64 * 1024,
    /* In means. Past this a float cannot tell the probability from 1. */
    CERTAIN_SIZE = 20,
};

__thread struct thread_state this_thread;

static _Atomic uint64_t mean_bytes, limit_bytes, fixed_seed;
static _Atomic bool is_configured;

void sampler_configure(uint64_t sample_bytes, uint64_t max_allocation_bytes, uint64_t seed) {
    mean_bytes = sample_bytes;
    limit_bytes = max_allocation_bytes;
    fixed_seed = seed;
    is_configured = true;
    this_thread.countdown = this_thread.interval = 0;
}

void sampler_reseed(void) {
    this_thread.random += (uint64_t)getpid() << 32;
    this_thread.countdown = this_thread.interval = 0;
}

/* SplitMix64. */
static uint64_t next_random(void) {
    static _Atomic uint64_t thread_count;
    if (!this_thread.random)
        this_thread.random =
            (fixed_seed ?: __rdtsc() ^ (uintptr_t)&this_thread) * UINT64_C(0xd1342543de82ef95) +
            (++thread_count << 48);
    uint64_t bits = this_thread.random += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

/* The size from which on an allocation holds the next sampled byte. */
static size_t draw(uint64_t mean) {
    if (mean == 1)
        return 0;
    double distance = -log((double)((next_random() >> 11) + 1) * 0x1p-53) * (double)mean;
    return distance < 0x1p62 ? (size_t)distance + 1 : (size_t)1 << 62;
}

/* No allocator could grant more than PTRDIFF_MAX, so that is not refused here. */
bool sampler_would_refuse(size_t size) {
    uint64_t limit = limit_bytes;
    return limit && !startup.is_inert && size > limit && size <= PTRDIFF_MAX;
}

float sampler_decide(size_t size) {
    struct thread_state *thread = &this_thread;
    uint64_t mean = mean_bytes, limit = limit_bytes;
    if (thread->is_inside || thread->is_allocating || !is_configured)
        return 0;
    thread->turn_count++;
    if (mean == 0 || startup.is_inert) {
        thread->countdown = startup.is_inert ? SIZE_MAX : IDLE_BYTES;
        return 0;
    }
    if (sampler_would_refuse(size))
        return SAMPLER_REFUSES;
    size_t distance = thread->interval == mean ? thread->countdown + thread->reserve : draw(mean);
    bool is_sampled = size >= distance;
    distance = is_sampled ? draw(mean) : distance - size;
    thread->interval = mean;
    thread->countdown = limit && distance > limit ? limit + 1 : distance;
    thread->reserve = distance - thread->countdown;
    if (!is_sampled)
        return 0;
    return mean == 1 || size / CERTAIN_SIZE >= mean ? 1
                                                    : (float)-expm1(-(double)size / (double)mean);
}
