#include "services/trace/probe/tracer.h"

#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "libs/base/buffer.h"
#include "libs/base/cleanup.h"

#define INITIAL_PID_NAMESPACE_INODE 0xeffffffcU

enum {
    BATCH_EVENTS = 65536,
    KERNEL_MINOR_BITS = 20,
};

extern const struct span tracer_object;

static int take_event(void *context, void *data, size_t size) {
    struct tracer *tracer = context;
    return tracer->options.sink(tracer->options.context, data)
               ?: (++tracer->batch_count == BATCH_EVENTS ? -EINPROGRESS : 0);
}

static int load_object(struct tracer *tracer, uint32_t buffer_bytes) {
    libbpf_set_print(NULL);
    LIBBPF_OPTS(bpf_object_open_opts, open_options, .object_name = "kiln_probe");
    struct bpf_object *object = tracer->object =
        bpf_object__open_mem(tracer_object.data, tracer_object.size, &open_options);
    if (!object)
        return negative_errno();
    tracer->on_multi_hit = bpf_object__find_program_by_name(object, "on_multi_hit");
    tracer->on_single_hit = bpf_object__find_program_by_name(object, "on_single_hit");
    struct bpf_map *events = bpf_object__find_map_by_name(object, "events");
    int r = bpf_program__set_expected_attach_type(tracer->on_multi_hit, ATTACH_UPROBE_MULTI)
                ?: bpf_map__set_max_entries(events, buffer_bytes) ?: bpf_object__load(object);
    if (r < 0)
        return r;
    void *control = mmap(NULL, sizeof(struct control), PROT_READ | PROT_WRITE, MAP_SHARED,
                         bpf_object__find_map_fd_by_name(object, "controls"), 0);
    if (control == MAP_FAILED)
        return negative_errno();
    tracer->control = control;
    tracer->ring = ring_buffer__new(bpf_map__fd(events), take_event, tracer, NULL);
    return tracer->ring ? 0 : negative_errno();
}

static int set_namespace(volatile struct control *control, struct error *err) {
    struct stat own;
    if (stat("/proc/self/ns/pid", &own) < 0 || own.st_ino == INITIAL_PID_NAMESPACE_INODE)
        return 0;
    control->namespace_device = major(own.st_dev) << KERNEL_MINOR_BITS | minor(own.st_dev);
    control->namespace_inode = own.st_ino;
    char path[64];
    snprintf(path, sizeof(path), "/proc/%u/ns/pid", control->process_id);
    struct stat other;
    if (stat(path, &other) == 0 && other.st_ino != own.st_ino)
        return error_set(err, -EXDEV,
                         "process %u is in another pid namespace; attach from inside that one, or "
                         "from the host",
                         control->process_id);
    return 0;
}

static int attach_tracepoint(struct tracer *tracer, const char *name, struct error *err) {
    if (!vector_reserve(&tracer->hooks, 1))
        return -ENOMEM;
    struct bpf_link *link =
        bpf_program__attach(bpf_object__find_program_by_name(tracer->object, name));
    return link ? vector_push(&tracer->hooks, link)
                : error_wrap(err, negative_errno(), "attach to the scheduler's tracepoints");
}

static int watch_children(struct tracer *tracer, struct error *err) {
    struct perf_event_attr faults = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof(faults),
        .config = PERF_COUNT_SW_PAGE_FAULTS,
        .sample_period = 1,
        .disabled = true,
        .inherit = true,
        .exclude_kernel = true,
        .enable_on_exec = true,
    };
    const struct bpf_program *program =
        bpf_object__find_program_by_name(tracer->object, "on_page_fault");
    tracer->faults_fd = (int)syscall(SYS_perf_event_open, &faults, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    /* Not through libbpf, which would enable the event for this process as well. */
    if (tracer->faults_fd >= 0 &&
        ioctl(tracer->faults_fd, PERF_EVENT_IOC_SET_BPF, bpf_program__fd(program)) == 0)
        return 0;
    if (errno == EACCES || errno == EPERM)
        return error_set(err, -errno,
                         "perf events are not permitted: run as root or with CAP_SYS_ADMIN, or set "
                         "kernel.perf_event_paranoid to 2");
    return error_wrap(err, negative_errno(), "open a perf event to follow the command");
}

int tracer_load(struct tracer *tracer, const struct tracer_options *options, struct error *err) {
    tracer->options = *options;
    uint32_t buffer_bytes = (uint32_t)getpagesize();
    while (buffer_bytes < options->buffer_bytes)
        buffer_bytes *= 2;
    int r = load_object(tracer, buffer_bytes);
    if (r < 0)
        return uprobes_explain_refusal(r, "5.15", err);
    tracer->control->wakeup_bytes = buffer_bytes / 8;
    tracer->control->process_id = options->process_id;
    r = set_namespace(tracer->control, err)
            ?: attach_tracepoint(tracer, "on_thread_end", err)
                   ?: attach_tracepoint(tracer, "on_exec", err);
    if (r < 0 || options->process_id)
        return r;
    return attach_tracepoint(tracer, "on_new_task", err) ?: watch_children(tracer, err);
}

void tracer_cleanup(struct tracer *tracer) {
    VECTOR_EACH (link, &tracer->hooks)
        bpf_link__destroy(*link);
    vector_cleanup(&tracer->hooks);
    fd_cleanup(&tracer->faults_fd);
    ring_buffer__free(tracer->ring);
    if (tracer->control)
        munmap((void *)tracer->control, sizeof(struct control));
    bpf_object__close(tracer->object);
}

int tracer_fd(const struct tracer *tracer) {
    return bpf_object__find_map_fd_by_name(tracer->object, "events");
}

int tracer_read(struct tracer *tracer) {
    tracer->batch_count = 0;
    int r = ring_buffer__consume(tracer->ring);
    return r == -EINPROGRESS ? 1 : r < 0 ? r : 0;
}
