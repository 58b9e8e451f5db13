#include "services/trace/probe/links.h"

#include "libs/base/cleanup.h"

enum {
    /* The kernel's own, which has no name in user space. */
    KERNEL_ENOTSUPP = 524,
};

struct attachment {
    struct links *links;
    const struct tracer *tracer;
    const struct plan *plan;
    const char *path;
    const uint64_t *offsets;
    const uint64_t *cookies;
    int32_t process_id; /* that gets the breakpoints, or 0 for all */
};

static int create_multi(const struct attachment *attachment, size_t first, size_t end) {
    return uprobes_link(&(struct uprobes){attachment->tracer->on_multi_hit, attachment->path,
                                          attachment->offsets + first, attachment->cookies + first,
                                          end - first, .process_id = attachment->process_id});
}

static bool is_refusal(int code) {
    return code == -KERNEL_ENOTSUPP || code == -EOPNOTSUPP || code == -ENOEXEC || code == -EILSEQ;
}

static size_t next_entry(const struct plan *plan, size_t index) {
    do
        index++;
    while (index < plan->sites.count && !plan->sites.items[index].is_entry);
    return index;
}

/* One refusal fails a whole link without saying which it was, so this halves until it knows. */
static int attach_multi(const struct attachment *attachment, size_t first, size_t end) {
    struct links *links = attachment->links;
    if (!vector_reserve(&links->multi, 1))
        return -ENOMEM;
    int r = create_multi(attachment, first, end);
    if (r >= 0)
        return vector_push(&links->multi, r);
    if (!is_refusal(r) && r != -E2BIG)
        return r;
    size_t middle = next_entry(attachment->plan, first + (end - first) / 2);
    if (middle >= end)
        middle = next_entry(attachment->plan, first);
    if (middle < end)
        return attach_multi(attachment, first, middle) ?: attach_multi(attachment, middle, end);
    links->refused_count++;
    return 0;
}

static void keep_single(struct links *links, size_t count) {
    while (links->single.count > count)
        bpf_link__destroy(links->single.items[--links->single.count]);
}

/* For the sites of one function. */
static int attach_single(const struct attachment *attachment, size_t first, size_t end) {
    struct links *links = attachment->links;
    if (!vector_reserve(&links->single, end - first))
        return -ENOMEM;
    for (size_t i = first; i < end; i++) {
        LIBBPF_OPTS(bpf_uprobe_opts, options, .bpf_cookie = attachment->cookies[i]);
        struct bpf_link *link = bpf_program__attach_uprobe_opts(
            attachment->tracer->on_single_hit, attachment->process_id ?: -1, attachment->path,
            attachment->offsets[i], &options);
        int r = link ? vector_push(&links->single, link) : negative_errno();
        if (is_refusal(r)) {
            keep_single(links, links->single.count - (i - first));
            links->refused_count++;
            return 0;
        }
        if (r < 0)
            return r;
    }
    return 0;
}

static int attach_each(const struct attachment *attachment, struct error *err) {
    const struct plan *plan = attachment->plan;
    if (plan->sites.count > MAX_SINGLE_LINKS)
        return error_set(err, -E2BIG,
                         "%u functions take %zu probes, and without uprobe_multi (Linux 6.6) the "
                         "limit is %d; choose fewer with --function",
                         plan->function_count, plan->sites.count, MAX_SINGLE_LINKS);
    int r = 0;
    for (size_t first = 0; r == 0 && first < plan->sites.count; first = next_entry(plan, first))
        r = attach_single(attachment, first, next_entry(plan, first));
    if (r == -EACCES || r == -EPERM)
        return error_set(err, r,
                         "without uprobe_multi (Linux 6.6), probes need root or CAP_SYS_ADMIN");
    return r;
}

int links_attach(struct links *links, const struct tracer *tracer, const struct binary *binary,
                 const struct plan *plan, bool wants_single, struct error *err) {
    size_t count = plan->sites.count;
    if (count == 0)
        return 0;
    AUTO(memory) uint64_t *offsets = calloc(count, sizeof(*offsets));
    AUTO(memory) uint64_t *cookies = calloc(count, sizeof(*cookies));
    if (!offsets || !cookies)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++) {
        offsets[i] = binary_offset_of(binary, plan->sites.items[i].address);
        cookies[i] = plan_cookie(plan, i).bits;
    }
    /* The kernel looks at an instruction when it first writes the breakpoint into a private
     * mapping. Without one at hand, it would refuse later and in silence. */
    AUTO(mapping) struct mapping mapping = {0};
    int r = mapping_of_fd(binary->fd, &mapping);
    if (r < 0)
        return r;
    struct attachment attachment = {
        links, tracer, plan, binary->fd_path, offsets, cookies, (int32_t)tracer->options.process_id,
    };
    enum uprobe_support support = uprobes_find_support(tracer->on_multi_hit);
    if (wants_single || support == UPROBES_SINGLE)
        return attach_each(&attachment, err);
    if (support == UPROBES_MULTI_FOR_ALL)
        attachment.process_id = 0;
    return attach_multi(&attachment, 0, count);
}

void links_cleanup(struct links *links) {
    VECTOR_EACH (fd, &links->multi)
        fd_cleanup(fd);
    vector_cleanup(&links->multi);
    keep_single(links, 0);
    vector_cleanup(&links->single);
}
