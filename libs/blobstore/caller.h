/* Whoever waits for what a thread asks of a store.
 *
 * A bucket that is away is worth a long wait only while somebody wants the answer. So a thread that
 * works for a client says so, and the back end asks after that client as it pauses. Without a
 * caller, as at a start or in a sweep, the pauses are brief: such work has its own next try. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Several threads may share one. */
struct blob_caller {
    bool (*is_waiting)(void *context); /* NULL if it always is */
    void *context;
    /* One request has used up its time, which the caller's other requests do not get again. */
    atomic_bool has_waited;
    /* On the monotonic clock; 0 for none. A request fails there with -ETIMEDOUT. Such a caller has
     * something else to do if the store fails, so a request is tried again only once. */
    int64_t deadline_ns;
    uint32_t stall_timeout_ms; /* for a request that makes no progress; 0 for the default */
    const atomic_bool *stop;   /* ends requests within a second, with -ECANCELED; may be NULL */
};

/* The calling thread's, or NULL. */
struct blob_caller *blob_caller_get(void);
/* Accepts NULL. Returns the earlier one, which is to be put back. */
struct blob_caller *blob_caller_set(struct blob_caller *caller);
