/* What one process asks for on the socket for descriptors. */
#pragma once

#include "services/gpu/core/arbiter.h"
#include "services/gpu/runtime/wire.h"

/* Set the first. */
struct link {
    struct arbiter *arbiter;
    struct kiln_gpu_quota *quota;
    struct kiln_gpu *gpu; /* of the holds */
    /* The blobs and copies that the process has. The kernel keeps their memory for it anyway, so
     * they count until it hangs up. */
    VECTOR(struct kiln_gpu_buffer *) holds;
};
void link_cleanup(struct link *link);
/* Lets go of what a lost device had. */
void link_sweep(struct link *link);

/* `fd` came with the request, or is -1. The caller closes it, and `*ret_fd`. */
int link_answer(struct link *link, const struct wire_message *request, int fd,
                struct wire_message *response, int *ret_fd, struct error *err);
