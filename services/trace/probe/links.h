/* Puts a plan's probes into the kernel, where they stay as long as their links. */
#pragma once

#include "services/trace/probe/sites.h"
#include "services/trace/probe/tracer.h"

enum {
    /* Each takes about a tenth of a second to remove. */
    MAX_SINGLE_LINKS = 200,
};

/* Zero is none. AUTO(links) removes the probes. */
struct links {
    VECTOR(int) multi;
    VECTOR(struct bpf_link *) single;
    uint32_t refused_count; /* of functions that have no probes, since the kernel refused one */
};

/* Uses one link for each probe if the kernel has no uprobe_multi, or if `wants_single`. */
int links_attach(struct links *links, const struct tracer *tracer, const struct binary *binary,
                 const struct plan *plan, bool wants_single, struct error *err);
void links_cleanup(struct links *links);
