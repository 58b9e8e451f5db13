#include "libs/uprobes/uprobes.h"

#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MULTI_RETURN_FLAG = 1,
};

/* union bpf_attr, as BPF_LINK_CREATE reads it for uprobe_multi. */
struct multi_request {
    uint32_t program_fd;
    uint32_t target_fd;
    uint32_t attach_type;
    uint32_t link_flags;
    uint64_t path;
    uint64_t offsets;
    uint64_t counter_offsets;
    uint64_t cookies;
    uint32_t count;
    uint32_t probe_flags;
    int32_t process_id;
    uint32_t padding;
};

int uprobes_link(const struct uprobes *probes) {
    struct multi_request request = {
        .program_fd = (uint32_t)bpf_program__fd(probes->program),
        .attach_type = ATTACH_UPROBE_MULTI,
        .path = (uintptr_t)probes->path,
        .offsets = (uintptr_t)probes->offsets,
        .cookies = (uintptr_t)probes->cookies,
        .count = (uint32_t)probes->count,
        .probe_flags = probes->are_for_returns ? MULTI_RETURN_FLAG : 0,
        .process_id = probes->process_id,
    };
    int fd = (int)syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof(request));
    return fd < 0 ? negative_errno() : fd;
}

/* Asks for a link to a directory, to learn from the error what the kernel knows. */
enum uprobe_support uprobes_find_support(const struct bpf_program *program) {
    struct uprobes trial = {program, "/", &(uint64_t){0}, .count = 1};
    if (uprobes_link(&trial) != -EBADF)
        return UPROBES_SINGLE;
    /* The fix of the filter also refuses a negative id. */
    trial.process_id = -1;
    return uprobes_link(&trial) == -EINVAL ? UPROBES_MULTI : UPROBES_MULTI_FOR_ALL;
}

static bool has_capability(int capability) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {{0}};
    return syscall(SYS_capget, &header, sets) == 0 &&
           (sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability));
}

int uprobes_explain_refusal(int code, const char *linux_version, struct error *err) {
    if (code != -EPERM && code != -EACCES)
        return error_wrap(err, code,
                          "load the eBPF programs, which take Linux %s with CONFIG_BPF_EVENTS",
                          linux_version);
    bool has_bpf = has_capability(CAP_BPF);
    bool has_perfmon = has_capability(CAP_PERFMON);
    if (has_capability(CAP_SYS_ADMIN) || (has_bpf && has_perfmon))
        return error_set(err, code,
                         "eBPF is not permitted here: it needs CAP_BPF and CAP_PERFMON, or "
                         "CAP_SYS_ADMIN, outside any user namespace, and no seccomp filter or "
                         "security module may forbid it");
    return error_set(err, code,
                     "eBPF is not permitted without %s: run as root, or with CAP_BPF and "
                     "CAP_PERFMON, or with CAP_SYS_ADMIN",
                     has_bpf       ? "CAP_PERFMON"
                     : has_perfmon ? "CAP_BPF"
                                   : "privileges");
}
