/* Moves this machine's profiles from their ledgers to the store, with names. Safe for any thread.
 *
 * It can be killed at any point: a session stays until its profile is stored, and storing it again
 * writes the same objects. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "services/heap/storage/profiles.h"

/* Set `profiles`, initialize the lock, and leave the rest zero. */
struct collector {
    struct profiles *profiles;
    pthread_mutex_t lock;
    atomic_bool is_stopping;

    /* Private to collector_poll. */
    int64_t next_try_ns;
    int64_t next_indexing_ns;
};

/* Stores it unless it is live or stored, and gives its summary. */
int collector_collect(struct collector *collector, const char *id, struct profile *ret,
                      struct error *err);

/* Stores the profile of an archive (archive.h), and gives it. Returns 1 if it was there already. */
int collector_import(struct collector *collector, struct span archive, struct profile *ret,
                     struct error *err);

/* Returns -EBADFD for one that is live. */
int collector_remove(struct collector *collector, const char *id, struct error *err);

/* For one thread, about once a second: stores what has ended, indexes the binaries of what runs,
 * and logs its failures. Returns whether any session is live. */
bool collector_poll(struct collector *collector);
