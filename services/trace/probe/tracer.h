/* The eBPF programs of tracer.bpf.c in the kernel, and the buffer that they fill. */
#pragma once

#include "libs/base/vector.h"
#include "libs/uprobes/uprobes.h"
#include "services/trace/probe/events.h"

/* A negative result ends the reading, and is passed on. */
typedef int event_sink(void *context, const struct event *event);

struct tracer_options {
    uint64_t buffer_bytes; /* rounded up to a power of two, and to a page */
    uint32_t process_id;   /* 0 for the caller's future children, each from its exec on */
    event_sink *sink;
    void *context;
};

/* Start with `faults_fd` at -1. It must not move. AUTO(tracer) releases one. */
struct tracer {
    struct tracer_options options;
    struct bpf_object *object;
    struct bpf_program *on_multi_hit;
    struct bpf_program *on_single_hit;
    volatile struct control *control;
    struct ring_buffer *ring;
    VECTOR(struct bpf_link *) hooks;
    int faults_fd;
    uint32_t batch_count;
};

/* Without the privilege, the message says which one is needed. */
int tracer_load(struct tracer *tracer, const struct tracer_options *options, struct error *err);
void tracer_cleanup(struct tracer *tracer);

/* Becomes readable when the buffer starts to fill up. */
int tracer_fd(const struct tracer *tracer);
/* Passes events to the sink. Returns 1 if it paused with more to read, since busy threads may never
 * let the buffer run empty. */
int tracer_read(struct tracer *tracer);
