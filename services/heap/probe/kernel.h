/* The eBPF programs of probes.bpf.c in the kernel: their buffer, their maps and their links. */
#pragma once

#include <pthread.h>

#include "libs/uprobes/uprobes.h"
#include "services/heap/probe/binaries.h"

/* The event is as large as its kind has it. */
typedef void event_sink(void *context, const struct event *event);

struct kernel_options {
    uint64_t sample_bytes;
    uint64_t buffer_bytes; /* rounded up to a power of two */
    bool wants_single_links;
    event_sink *sink;
    void *context;
};

enum {
    REMOVER_COUNT = 16,
};

/* Zero is none. It must not move. AUTO(kernel) releases one, after its links. */
struct kernel {
    struct kernel_options options;
    volatile struct control *control;
    int events_fd; /* readable when the buffer starts to fill up */

    /* Private. */
    struct bpf_object *object;
    struct bpf_program *program;
    struct ring_buffer *ring;
    bool has_multi;
    int blocks_fd;
    int tops_fd;
    uint32_t batch_count;
    /* To remove a link takes up to a tenth of a second, so threads do it, which read this pipe. */
    int removals[2];
    pthread_t removers[REMOVER_COUNT];
    size_t remover_count;
};

int kernel_load(struct kernel *kernel, const struct kernel_options *options, struct error *err);
void kernel_cleanup(struct kernel *kernel);

/* Passes events to the sink. Returns whether it has read them all. */
bool kernel_read(struct kernel *kernel);

/* Zero is none. */
typedef VECTOR(struct link {
    int fd; /* or else: */
    struct bpf_link *single;
}) link_list;

/* Only that process gets the breakpoints. They are there from when it maps the file, also after an
 * exec. If it fails, it adds no link. */
int kernel_attach(struct kernel *kernel, const struct binary *binary, uint32_t process_id,
                  link_list *links, struct error *err);
/* Removes all but the first `count`. */
void kernel_detach(struct kernel *kernel, link_list *links, size_t count);

void kernel_forget_block(const struct kernel *kernel, uint32_t process_id, uint64_t address);
/* 0 for unknown. */
void kernel_set_stack_top(const struct kernel *kernel, uint32_t process_id, uint64_t thread,
                          uint64_t top);
