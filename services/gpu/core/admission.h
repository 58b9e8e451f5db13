/* The line for reservations. It is served strictly in order, so that small jobs cannot starve a
 * large one. Safe for any thread. */
#pragma once

#include "libs/base/secret.h"
#include "services/gpu/core/blobs.h"

/* Set the lock. */
struct admission {
    pthread_mutex_t lock;
    struct ticket *tickets;
    uint64_t admitted_count;
};

struct ticket_info {
    char label[160];
    uint64_t bytes;
    bool is_admitted;
    int64_t since_ns;
};

struct ticket {
    struct ticket *prev, *next;
    struct admission *admission;
    struct secret name;
    struct ticket_info info;
    struct kiln_gpu_quota *quota;
};

/* An empty `name` has one made. */
int admission_join(struct admission *admission, struct kiln_gpu *gpu, uint64_t bytes,
                   const char *label, const char *name, struct ticket **ret, struct error *err);
/* Leaves the line, or gives the memory back. Accepts NULL. */
void ticket_free(struct ticket *ticket);
DEFINE_AUTO(ticket)

/* Admits it if it is the first that waits, and evicting blobs makes room enough. Returns how many
 * wait before it. */
uint32_t ticket_try(struct ticket *ticket, struct kiln_gpu *gpu, struct blobs *blobs);

/* A quota of at most `max_bytes` within the named reservation. Returns 1, or 0 if there is none of
 * that name, as after a restart. */
int admission_new_quota(struct admission *admission, struct kiln_gpu *gpu, const char *name,
                        uint64_t max_bytes, struct kiln_gpu_quota **ret, struct error *err);

typedef VECTOR(struct ticket_info) ticket_list;
int admission_list(struct admission *admission, ticket_list *list, uint64_t *ret_admitted_count);
