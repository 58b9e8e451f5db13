/* The kernel's side: turns the hits of the traced threads into events.
 *
 * It declares no licence, so it may not read a task_struct to learn a process's parent. Instead, a
 * command and its descendants inherit a perf event, and make themselves known by their first page
 * fault: after an exec that is the first instruction, and after a fork the first use of the stack.
 * Following tasks through sched_switch would not do, since not all kernels report each switch. */
#include <linux/bpf.h>
#include <linux/sched.h>
#include <stdbool.h>

#include <bpf/bpf_helpers.h>

#include "services/trace/probe/events.h"

#define PROGRAM(section, name, parameter) \
    int name(parameter);                  \
    SEC(section) int name(parameter)

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __type(key, uint32_t);
    __type(value, struct control);
} controls SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} events SEC(".maps");

/* The number of threads of each process, by its id in the initial namespace. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 32768);
    __type(key, uint32_t);
    __type(value, int64_t);
} descendants SEC(".maps");

static __always_inline struct control *find_control(void) {
    uint32_t key = 0;
    return bpf_map_lookup_elem(&controls, &key);
}

static __always_inline uint32_t global_process_id(void) {
    return bpf_get_current_pid_tgid() >> 32;
}

/* NULL unless the current process is a descendant. */
static __always_inline int64_t *find_thread_count(void) {
    uint32_t id = global_process_id();
    return bpf_map_lookup_elem(&descendants, &id);
}

/* Returns whether the thread is in the loader's namespace. The kernel does not translate the ids
 * of one in a namespace below that, which therefore gets those of the initial namespace. */
static __always_inline bool identify(const struct control *control, struct event *event) {
    struct bpf_pidns_info ids = {0};
    if (control->namespace_inode &&
        bpf_get_ns_current_pid_tgid(control->namespace_device, control->namespace_inode, &ids,
                                    sizeof(ids)) == 0) {
        event->process_id = ids.tgid;
        event->thread_id = ids.pid;
        return true;
    }
    uint64_t both = bpf_get_current_pid_tgid();
    event->process_id = both >> 32;
    event->thread_id = (uint32_t)both;
    return !control->namespace_inode;
}

static __always_inline void submit(struct event *event, uint64_t record_count) {
    struct control *control = find_control();
    if (!control || control->is_stopped)
        return;
    bool is_chosen = identify(control, event) && event->process_id == control->process_id;
    if (!is_chosen && !find_thread_count())
        return;
    event->time_ns = bpf_ktime_get_ns();
    event->follows_loss = control->lost_count > 0;
    /* Waking the reader costs more than the event, so it waits until there is much to read. */
    bool is_due = bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) >= control->wakeup_bytes;
    if (bpf_ringbuf_output(&events, event, sizeof(*event),
                           is_due ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP) != 0)
        __sync_fetch_and_add(&control->lost_count, record_count);
}

static __always_inline bool holds(uint8_t condition, uint64_t flags) {
    uint64_t carry = flags & 1;
    uint64_t parity = flags >> 2 & 1;
    uint64_t zero = flags >> 6 & 1;
    uint64_t sign = flags >> 7 & 1;
    uint64_t overflow = flags >> 11 & 1;
    uint64_t less = sign ^ overflow;
    /* The even codes, in their order. Each odd one is the opposite of the one before it. */
    uint64_t truths = overflow | carry << 1 | zero << 2 | (carry | zero) << 3 | sign << 4 |
                      parity << 5 | less << 6 | (less | zero) << 7 | 1 << CONDITION_ALWAYS / 2;
    return (truths >> (condition / 2 & 15) ^ condition) & 1;
}

/* Volatile, since the verifier allows only constant offsets into the registers. */
static __always_inline int hit(const volatile uint64_t *registers) {
    union cookie cookie = {bpf_get_attach_cookie((void *)registers)};
    struct event event = {
        .stack_pointer = registers[SAVED_SP],
        .site = cookie.site,
        .is_taken = holds(cookie.condition, registers[SAVED_FLAGS]),
    };
    if (!event.is_taken && !cookie.is_entry)
        return 0;
#pragma unroll
    for (int i = 0; i < SAVED_GENERAL_COUNT; i++) {
        uint64_t value = registers[i];
        if (i == cookie.target_register)
            event.jump_distance = value - registers[SAVED_IP];
    }
    submit(&event, cookie.is_entry + (cookie.is_exit & event.is_taken));
    return 0;
}

/* The kernel wants to know at load time which kind of link a program is for. */
PROGRAM("uprobe", on_multi_hit, uint64_t *registers) {
    return hit(registers);
}

PROGRAM("uprobe", on_single_hit, uint64_t *registers) {
    return hit(registers);
}

PROGRAM("perf_event", on_page_fault, void *context) {
    struct control *control = find_control();
    uint32_t id = global_process_id();
    int64_t thread_count = 1;
    if (control && !find_thread_count() &&
        bpf_map_update_elem(&descendants, &id, &thread_count, BPF_ANY) != 0)
        __sync_fetch_and_add(&control->lost_count, 1);
    return 0;
}

PROGRAM("raw_tp/task_newtask", on_new_task, struct bpf_raw_tracepoint_args *context) {
    int64_t *thread_count = find_thread_count();
    if (thread_count && (context->args[1] & CLONE_THREAD))
        __sync_fetch_and_add(thread_count, 1);
    return 0;
}

PROGRAM("raw_tp/sched_process_exec", on_exec, void *context) {
    submit(&(struct event){.kind = EVENT_EXEC}, 0);
    return 0;
}

/* Forgets a process with its last thread, since an unrelated one may get its id. */
PROGRAM("raw_tp/sched_process_exit", on_thread_end, void *context) {
    submit(&(struct event){.kind = EVENT_THREAD_END}, 0);
    int64_t *thread_count = find_thread_count();
    if (!thread_count)
        return 0;
    __sync_fetch_and_add(thread_count, -1);
    uint32_t id = global_process_id();
    if (*thread_count <= 0)
        bpf_map_delete_elem(&descendants, &id);
    return 0;
}
