/* What is recorded of the process: its ledger, its sampled blocks and its mappings, under one lock.
 *
 * Nothing that holds the lock waits for another, or allocates. All of it lies in pages that a fork
 * wipes, so a child has no lock, ledger or sample of its parent's, even after a raw `clone`. It
 * opens a ledger of its own at its first sample. Each function keeps errno, and does nothing before
 * the start or from inside this library. */
#pragma once

#include "services/heap/ledger_writer/ledger.h"

/* Once. Opens the ledger. */
int tracker_start(void);

/* With the calling thread's stack; or with the stack and age of `old`, which it counts as freed. */
void tracker_add(const void *block, size_t size, float probability, const struct block *old);
void tracker_release(const void *block);

/* For realloc. A block that is taken still counts until it is put back, freed or added anew. */
bool tracker_take(const void *block, struct block *ret);
void tracker_put_back(const struct block *old);
void tracker_count_free(const struct block *old, bool ends_life);

/* Counts an allocation that is too large, and logs each such stack once. */
void tracker_refuse(size_t size);

void tracker_map(const void *address, size_t size);
void tracker_unmap(const void *address, size_t size);

struct remapping {
    void *from;
    size_t old_size;
    size_t size;
    int flags;
    void *to;
    void *(*carry_out)(const struct remapping *call);
};
/* Makes the call under the lock, lest another thread's mapping at the old address come between. */
void *tracker_remap(const struct remapping *call);

/* NULL if there is no ledger, as in a child of vfork, or no asking the kernel. It takes no lock. */
struct ledger_header *tracker_header(void);
/* Opens the ledger if need be. */
struct ledger_header *tracker_need_header(void);
/* After a change to the header. It takes no lock. */
void tracker_save_header(void);
/* Safe in a signal handler, and in a child of vfork, where it does nothing. */
void tracker_set_ending(enum ledger_ending ending);
/* In the ledger of this process, or after vfork in that of its parent. It takes no lock. */
void tracker_count_unseen_child(void);
