/* A profile that is open, for one thread: a stored one, or one that still lies in its ledgers. */
#pragma once

#include "libs/base/time_id.h"
#include "services/heap/profile/process.h"

enum {
    MAX_PROCESSES = 1 << 20,
};

/* Zero is none. It must not move. AUTO(profile) releases one. */
struct profile {
    struct time_id id;
    HEAP(Profile) * summary;
    VECTOR(HEAP(Process) *) processes;
    char session[PATH_MAX]; /* its directory, unless it is stored */
    struct arena arena;
    HEAP(TopResponse) * unpacked;
};
void profile_cleanup(struct profile *profile);

/* Sets what the summary has of the processes. */
int profile_sum_up(struct profile *profile);

/* The summary and the processes are stored as a TopResponse, by object_pack. */
int profile_encode(const HEAP(Profile) * summary, HEAP(Process) * *processes, size_t count,
                   struct buffer *out);
/* It trusts nothing in the object. Returns -EBADMSG for damage, and -EBADFD for a later version. */
int profile_decode(struct span object, struct profile *profile, struct error *err);
