#include "services/heap/probe/kernel.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/utsname.h>

#include "libs/base/file.h"

enum {
    BATCH_EVENTS = 1024,
    MIN_BUFFER_BYTES = 1 << 20,
    MAX_STATUS_BYTES = 1 << 16,
};

extern const struct span probes_object;

static int take_event(void *context, void *data, size_t size) {
    struct kernel *kernel = context;
    kernel->options.sink(kernel->options.context, data);
    return ++kernel->batch_count == BATCH_EVENTS ? -EINPROGRESS : 0;
}

static int load_object(struct kernel *kernel, uint32_t buffer_bytes) {
    libbpf_set_print(NULL);
    LIBBPF_OPTS(bpf_object_open_opts, open_options, .object_name = "kiln_heap");
    struct bpf_object *object = kernel->object =
        bpf_object__open_mem(probes_object.data, probes_object.size, &open_options);
    if (!object)
        return negative_errno();
    struct bpf_program *multi = bpf_object__find_program_by_name(object, "on_multi_hit");
    int r = bpf_program__set_expected_attach_type(multi, ATTACH_UPROBE_MULTI);
    r = r ?: bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "events"), buffer_bytes);
    r = r ?: bpf_object__load(object);
    if (r < 0)
        return r;
    kernel->has_multi =
        !kernel->options.wants_single_links && uprobes_find_support(multi) == UPROBES_MULTI;
    kernel->program =
        kernel->has_multi ? multi : bpf_object__find_program_by_name(object, "on_single_hit");
    kernel->events_fd = bpf_object__find_map_fd_by_name(object, "events");
    kernel->blocks_fd = bpf_object__find_map_fd_by_name(object, "blocks");
    kernel->tops_fd = bpf_object__find_map_fd_by_name(object, "tops");
    void *control = mmap(NULL, sizeof(struct control), PROT_READ | PROT_WRITE, MAP_SHARED,
                         bpf_object__find_map_fd_by_name(object, "controls"), 0);
    if (control == MAP_FAILED)
        return negative_errno();
    kernel->control = control;
    kernel->ring = ring_buffer__new(kernel->events_fd, take_event, kernel, NULL);
    return kernel->ring ? 0 : negative_errno();
}

int kernel_load(struct kernel *kernel, const struct kernel_options *options, struct error *err) {
    kernel->options = *options;
    uint32_t buffer_bytes = MIN_BUFFER_BYTES;
    while (buffer_bytes < options->buffer_bytes)
        buffer_bytes *= 2;
    int r = load_object(kernel, buffer_bytes);
    if (r < 0)
        return uprobes_explain_refusal(r, "6.1", err);
    kernel->control->sample_bytes = options->sample_bytes;
    kernel->control->buffer_bytes = buffer_bytes;
    return 0;
}

void kernel_cleanup(struct kernel *kernel) {
    if (kernel->remover_count > 0) {
        close(kernel->removals[1]);
        while (kernel->remover_count > 0)
            pthread_join(kernel->removers[--kernel->remover_count], NULL);
        close(kernel->removals[0]);
    }
    ring_buffer__free(kernel->ring);
    if (kernel->control)
        munmap((void *)kernel->control, sizeof(struct control));
    bpf_object__close(kernel->object);
}

bool kernel_read(struct kernel *kernel) {
    kernel->batch_count = 0;
    return ring_buffer__consume(kernel->ring) != -EINPROGRESS;
}

void kernel_forget_block(const struct kernel *kernel, uint32_t process_id, uint64_t address) {
    bpf_map_delete_elem(kernel->blocks_fd, &(struct key){process_id, address});
}

void kernel_set_stack_top(const struct kernel *kernel, uint32_t process_id, uint64_t thread,
                          uint64_t top) {
    bpf_map_update_elem(kernel->tops_fd, &(struct key){process_id, thread}, &top, BPF_ANY);
}

/* --- Links. */

static void remove_link(struct link link) {
    link.single ? bpf_link__destroy(link.single) : close(link.fd);
}

static void *remove_links(void *context) {
    const struct kernel *kernel = context;
    for (struct link link; fd_read_full(kernel->removals[0], &link, sizeof(link)) == sizeof(link);)
        remove_link(link);
    return NULL;
}

void kernel_detach(struct kernel *kernel, link_list *links, size_t count) {
    while (links->count > count) {
        struct link link = links->items[--links->count];
        bool has_pipe = kernel->remover_count > 0 || pipe2(kernel->removals, O_CLOEXEC) == 0;
        if (has_pipe && kernel->remover_count < REMOVER_COUNT &&
            pthread_create(&kernel->removers[kernel->remover_count], NULL, remove_links, kernel) ==
                0)
            kernel->remover_count++;
        if (kernel->remover_count == 0 ||
            fd_write_all(kernel->removals[1], (struct span){&link, sizeof(link)}) < 0)
            remove_link(link);
    }
}

static uint64_t cookie_for(const struct site *site, uint32_t process_id) {
    union cookie cookie = site->cookie;
    cookie.process_id = process_id;
    return cookie.bits;
}

/* The sites are all returns, or none is. */
static int attach(const struct kernel *kernel, const char *path, const struct site *sites,
                  size_t count, uint32_t process_id, link_list *links) {
    bool are_for_returns = count > 0 && sites->cookie.kind == SITE_RETURN;
    AUTO(memory) uint64_t *numbers = calloc(2 * count + 1, sizeof(*numbers));
    if (!numbers || !vector_reserve(links, count + 1))
        return -ENOMEM;
    for (size_t i = 0; i < count; i++) {
        numbers[i] = sites[i].offset;
        numbers[count + i] = cookie_for(&sites[i], process_id);
        if (kernel->has_multi)
            continue;
        LIBBPF_OPTS(bpf_uprobe_opts, options, .bpf_cookie = numbers[count + i],
                    .retprobe = are_for_returns);
        struct bpf_link *link = bpf_program__attach_uprobe_opts(kernel->program, (pid_t)process_id,
                                                                path, numbers[i], &options);
        if (!link)
            return negative_errno();
        links->items[links->count++] = (struct link){-1, link};
    }
    if (!kernel->has_multi || count == 0)
        return 0;
    int fd = uprobes_link(&(struct uprobes){kernel->program, path, numbers, numbers + count, count,
                                            (int32_t)process_id, are_for_returns});
    return fd < 0 ? fd : vector_add(links, .fd = fd);
}

/* Return probes came to work by a system call in Linux 6.11, and for a while seccomp could deny it,
 * which ends the process. */
static bool would_harm(uint32_t process_id) {
    struct utsname system;
    const char *release = uname(&system) == 0 ? system.release : "";
    if (!(strverscmp(release, "6.11") >= 0 && strverscmp(release, "6.12.14") < 0) &&
        !(strverscmp(release, "6.13") >= 0 && strverscmp(release, "6.13.3") < 0))
        return false;
    char path[32];
    AUTO(buffer) struct buffer status = {0};
    snprintf(path, sizeof(path), "/proc/%u/status", process_id);
    return file_read(AT_FDCWD, path, MAX_STATUS_BYTES, &status) == 0 &&
           span_contains(buffer_span(&status), "\nSeccomp:\t2");
}

int kernel_attach(struct kernel *kernel, const struct binary *binary, uint32_t process_id,
                  link_list *links, struct error *err) {
    if (would_harm(process_id))
        return error_set(
            err, -EPERM,
            "it has a seccomp filter, under which this kernel's return probes can end it; "
            "Linux 6.12.14 and 6.13.3 have mended that");
    char path[32];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", binary->fd);
    const struct site *sites = binary->sites.items;
    size_t count = links->count,
           returns = COUNT_LEADING(i, binary->sites.count, sites[i].cookie.kind != SITE_RETURN);
    int r = attach(kernel, path, sites + returns, binary->sites.count - returns, process_id, links)
                ?: attach(kernel, path, sites, returns, process_id, links);
    if (r == 0)
        return 0;
    kernel_detach(kernel, links, count);
    if (!kernel->has_multi && (r == -EACCES || r == -EPERM))
        return error_set(err, r, "before Linux 6.10, probes need root or CAP_SYS_ADMIN");
    return error_wrap(err, r, "probe %s", binary->path);
}
