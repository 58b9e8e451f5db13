/* The kernel's side: pairs an allocator's calls with their returns, samples them, and sends each
 * sample with a copy of its stack, which the loader walks.
 *
 * An allocation is sampled with its size over the mean as the probability. The programs may sleep,
 * since the one way to read a process's memory that takes no licence may wait for a page. */
#include <linux/bpf.h>
#include <linux/mman.h>
#include <stdbool.h>

#include <bpf/bpf_helpers.h>

#include "services/heap/probe/events.h"

enum saved_register {
    SAVED_AX = 10,
    SAVED_CX = 11,
    SAVED_DX = 12,
    SAVED_SI = 13,
    SAVED_DI = 14,
    SAVED_SP = 19,
};

enum {
    MAX_NESTED_BYTES = 256 * 1024,
};

/* A call that has not returned. */
struct call {
    uint64_t sp;
    uint64_t size;
    uint64_t pointer;
    uint64_t old_size;
    uint8_t kind;
    bool was_sampled;
    bool is_counted; /* of mmap */
    bool is_fixed;
};

#define MAP(name, map_type, flags, count, key_type, value_type) \
    struct {                                                    \
        __uint(type, map_type);                                 \
        __uint(map_flags, flags);                               \
        __uint(max_entries, count);                             \
        __type(key, key_type);                                  \
        __type(value, value_type);                              \
    } name SEC(".maps")

MAP(controls, BPF_MAP_TYPE_ARRAY, BPF_F_MMAPABLE, 1, uint32_t, struct control);
MAP(blocks, BPF_MAP_TYPE_HASH, BPF_F_NO_PREALLOC, 1 << 20, struct key, uint8_t);
/* Two for each thread: of the heap, and of mappings. */
MAP(calls, BPF_MAP_TYPE_LRU_HASH, 0, 1 << 15, struct key, struct call);
/* Where a thread's stack ends, once the loader has walked it. */
MAP(tops, BPF_MAP_TYPE_LRU_HASH, 0, 1 << 14, struct key, uint64_t);

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} events SEC(".maps");

/* Volatile, since the verifier allows only constant offsets into the registers. */
struct hit {
    const volatile uint64_t *registers;
    struct control *control;
    union cookie cookie;
    uint64_t thread;
};

/* --- Sending. */

static __always_inline uint64_t waiting_bytes(void) {
    return bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA);
}

/* Waking the reader costs more than an event, so it waits until there is much to read. */
static __always_inline void send(const struct hit *hit, void *event, uint64_t size) {
    struct event *head = event;
    head->process_id = hit->cookie.process_id;
    head->thread = hit->thread;
    head->time_ns = bpf_ktime_get_ns();
    bool is_due = waiting_bytes() >= hit->control->buffer_bytes / 32;
    if (bpf_ringbuf_output(&events, event, size, is_due ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP) !=
        0)
        __sync_fetch_and_add(&hit->control->lost_count, 1);
}

/* A buffer that fills up loses stacks first, and so keeps the totals right for longer. */
static __always_inline void send_stack(const struct hit *hit, uint64_t sp) {
    const uint64_t *known =
        bpf_map_lookup_elem(&tops, &(struct key){hit->cookie.process_id, hit->thread});
    uint64_t top = known && *known > sp ? *known : UINT64_MAX;
    uint64_t address = sp / CHUNK_BYTES * CHUNK_BYTES;
    if (waiting_bytes() > hit->control->buffer_bytes / 2)
        return;
    for (int i = 0; i < MAX_CHUNKS && address <= top; i++, address += CHUNK_BYTES) {
        struct chunk_event *chunk = bpf_ringbuf_reserve(&events, sizeof(*chunk), 0);
        if (!chunk)
            return;
        chunk->event =
            (struct event){EVENT_CHUNK, .process_id = hit->cookie.process_id, .thread = hit->thread,
                           .time_ns = bpf_ktime_get_ns(), .address = address};
        if (bpf_copy_from_user(chunk->bytes, CHUNK_BYTES, (const void *)address) != 0) {
            bpf_ringbuf_discard(chunk, BPF_RB_NO_WAKEUP);
            return;
        }
        bpf_ringbuf_submit(chunk, BPF_RB_NO_WAKEUP);
    }
}

/* --- Entries. */

static __always_inline uint64_t argument(const struct hit *hit, uint8_t index) {
    uint64_t first = hit->registers[SAVED_DI], second = hit->registers[SAVED_SI];
    uint64_t third = hit->registers[SAVED_DX], fourth = hit->registers[SAVED_CX];
    return index == 0 ? first : index == 1 ? second : index == 2 ? third : index == 3 ? fourth : 1;
}

static __always_inline struct key call_key(const struct hit *hit, bool is_of_mapping) {
    return (struct key){hit->cookie.process_id, 2 * hit->thread + is_of_mapping};
}

/* Returns whether the block was sampled. */
static __always_inline bool give_up(const struct hit *hit, uint64_t address, enum event_kind kind) {
    struct key key = {hit->cookie.process_id, address};
    if (!bpf_map_lookup_elem(&blocks, &key) || bpf_map_delete_elem(&blocks, &key) != 0)
        return false;
    send(hit, &(struct event){kind, .address = address}, sizeof(struct event));
    return true;
}

/* Of nested calls the outermost counts. But an operator may have thrown, and never return, so it
 * gives way to any other allocation. */
static __always_inline void enter(const struct hit *hit) {
    uint8_t kind = hit->cookie.kind;
    bool is_of_mapping = kind == SITE_MMAP || kind == SITE_MREMAP;
    struct call call = {
        .sp = hit->registers[SAVED_SP],
        .size =
            argument(hit, hit->cookie.size_argument) * argument(hit, hit->cookie.count_argument),
        .pointer = argument(hit, 0),
        .kind = kind,
    };
    struct key key = call_key(hit, false);
    const struct call *outer = bpf_map_lookup_elem(&calls, &key);
    bool is_nested = outer && outer->sp - call.sp < MAX_NESTED_BYTES;
    if (is_nested && !is_of_mapping && outer->kind != SITE_NEW)
        return;
    if (kind == SITE_REALLOC)
        call.was_sampled = give_up(hit, call.pointer, EVENT_RESIZE);
    call.old_size = argument(hit, 3) & MREMAP_DONTUNMAP ? 0 : argument(hit, 1);
    call.is_counted =
        !is_nested && (argument(hit, 3) & MAP_ANONYMOUS) && (uint32_t)argument(hit, 2) != PROT_NONE;
    call.is_fixed = argument(hit, 3) & MAP_FIXED;
    key = call_key(hit, is_of_mapping);
    if (bpf_map_update_elem(&calls, &key, &call, BPF_ANY) != 0)
        __sync_fetch_and_add(&hit->control->lost_count, 1);
}

/* --- Returns. Each of the first two returns whether its event needs a stack. */

static __always_inline bool describe_mapping(const struct call *call, struct event *event) {
    event->old_address = call->pointer;
    event->old_size = call->old_size;
    if (event->address == (uint64_t)-1)
        return false;
    event->kind = call->kind == SITE_MREMAP ? EVENT_REMAP
                  : call->is_counted        ? EVENT_MAP
                  : call->is_fixed          ? EVENT_UNMAP
                                            : EVENT_NONE;
    return event->kind == EVENT_MAP;
}

static __always_inline bool describe_block(const struct hit *hit, const struct call *call,
                                           struct event *event) {
    if (call->kind == SITE_POSIX_MEMALIGN &&
        ((uint32_t)event->address != 0 ||
         bpf_copy_from_user(&event->address, sizeof(event->address), (const void *)call->pointer) !=
             0))
        return false;
    uint64_t mean = hit->control->sample_bytes;
    event->is_sampled =
        event->address && (mean == 1 || bpf_get_prandom_u32() * mean >> 32 < call->size);
    bool is_kept = call->was_sampled && !event->address && call->size > 0;
    struct key key = {hit->cookie.process_id, is_kept ? call->pointer : event->address};
    if ((event->is_sampled || is_kept) &&
        bpf_map_update_elem(&blocks, &key, &(uint8_t){0}, BPF_ANY) != 0) {
        __sync_fetch_and_add(&hit->control->lost_count, 1);
        event->is_sampled = false;
    }
    event->kind = call->was_sampled   ? EVENT_RESIZED
                  : event->is_sampled ? EVENT_ALLOCATE
                                      : EVENT_NONE;
    return event->kind == EVENT_ALLOCATE;
}

/* A call is known by its stack pointer. */
static __always_inline bool take_call(const struct hit *hit, bool is_of_mapping, uint64_t sp,
                                      struct call *ret) {
    struct key key = call_key(hit, is_of_mapping);
    const struct call *call = bpf_map_lookup_elem(&calls, &key);
    if (!call || call->sp != sp || (call->kind >= SITE_MALLOC) != (hit->cookie.kind == SITE_RETURN))
        return false;
    *ret = *call;
    bpf_map_delete_elem(&calls, &key);
    return true;
}

static __always_inline void leave(const struct hit *hit) {
    bool is_at_ret = hit->cookie.kind == SITE_RET;
    uint64_t sp = hit->registers[SAVED_SP];
    struct call call;
    bool is_of_mapping = is_at_ret && take_call(hit, true, sp, &call);
    if (!is_of_mapping && !take_call(hit, false, is_at_ret ? sp : sp - 8, &call))
        return;
    struct stack_event sample = {
        .event = {.is_at_ret = is_at_ret, .address = hit->registers[SAVED_AX], .size = call.size}};
    if (is_of_mapping ? describe_mapping(&call, &sample.event)
                      : describe_block(hit, &call, &sample.event)) {
#pragma unroll
        for (int i = 0; i < SAVED_REGISTER_COUNT; i++)
            sample.registers[i] = hit->registers[i];
        send_stack(hit, sp);
        send(hit, &sample, sizeof(sample));
    } else if (sample.event.kind != EVENT_NONE) {
        send(hit, &sample.event, sizeof(sample.event));
    }
}

static __always_inline int take(uint64_t *registers) {
    struct hit hit = {registers,
                      bpf_map_lookup_elem(&controls, &(uint32_t){0}),
                      {bpf_get_attach_cookie(registers)},
                      (uint32_t)bpf_get_current_pid_tgid()};
    if (!hit.control || hit.control->is_stopped)
        return 0;
    if (hit.cookie.kind == SITE_FREE)
        give_up(&hit, argument(&hit, 0), EVENT_FREE);
    else if (hit.cookie.kind == SITE_MUNMAP)
        send(&hit,
             &(struct event){EVENT_UNMAP, .address = argument(&hit, 0), .size = argument(&hit, 1)},
             sizeof(struct event));
    else if (hit.cookie.kind == SITE_RET || hit.cookie.kind == SITE_RETURN)
        leave(&hit);
    else
        enter(&hit);
    return 0;
}

/* The kernel wants to know at load time which kind of link a program is for. */
int on_multi_hit(uint64_t *registers);
SEC("uprobe.s") int on_multi_hit(uint64_t *registers) {
    return take(registers);
}

int on_single_hit(uint64_t *registers);
SEC("uprobe.s") int on_single_hit(uint64_t *registers) {
    return take(registers);
}
