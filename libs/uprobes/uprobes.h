/* What programs that place eBPF uprobes need beside libbpf 1.1. */
#pragma once

#include <bpf/libbpf.h>

#include "libs/base/error.h"

/* BPF_TRACE_UPROBE_MULTI, of Linux 6.6: the attach type of a program for uprobes_link. */
#define ATTACH_UPROBE_MULTI 48

enum uprobe_support {
    UPROBES_SINGLE,        /* only libbpf's links, of one probe each */
    UPROBES_MULTI_FOR_ALL, /* until Linux 6.10, a link for one process passed only one thread */
    UPROBES_MULTI,
};
/* The program is loaded. */
enum uprobe_support uprobes_find_support(const struct bpf_program *program);

struct uprobes {
    const struct bpf_program *program;
    const char *path;
    const uint64_t *offsets;
    const uint64_t *cookies;
    size_t count;
    int32_t process_id; /* that gets the breakpoints, or 0 for all */
    bool are_for_returns;
};
/* Returns a descriptor. The probes stay until it is closed. */
int uprobes_link(const struct uprobes *probes);

/* For a failure to load programs. Without the privilege, the message says which one is needed. */
int uprobes_explain_refusal(int code, const char *linux_version, struct error *err);
