/* Takes a heap profile of a command and its descendants, or of a running process.
 *
 * 1. heap_profiling_begin makes the profile. If that fails, the command can still run without one.
 * 2. heap_profiling_run starts the command, with the library preloaded or under kiln-heap-probe,
 *    and waits for its end. Meanwhile a thread is the runner (runner.h).
 * 3. heap_profiling_finish has the profile stored.
 *
 * It is for a program that has one thread at step 2. That step forwards signals as
 * libs/base/signal_forwarder.h says, and leaves SIGPIPE ignored. */
#pragma once

#include "libs/heap_client/pending_profile.h"
#include "libs/heap_client/runner.h"

enum heap_method {
    HEAP_METHOD_PRELOAD,
    HEAP_METHOD_EBPF,
};

struct heap_profiling_options {
    struct services services;
    enum heap_method method;
    char *const *command; /* ends in NULL; it is empty with a `pid` */
    const char *program;  /* the file that the command's first word leads to */
    struct heap_sampling sampling;
    struct heap_runner_options runner; /* which heap_runner_prepare has accepted */

    /* For HEAP_METHOD_EBPF only. Zero is the probe's default. */
    uint32_t pid;
    uint32_t duration_secs; /* with a `pid` */
    uint64_t buffer_bytes;
    bool wants_single_links;
};

struct heap_profiling;

/* The options must outlast the result. */
int heap_profiling_begin(const struct heap_profiling_options *options, struct heap_profiling **ret,
                         struct error *err);
/* Accepts NULL. */
void heap_profiling_free(struct heap_profiling *profiling);
DEFINE_AUTO(heap_profiling)

/* Gives the status of the command, or of the probe, as waitpid does. It fails only if that was not
 * started. */
int heap_profiling_run(struct heap_profiling *profiling, int *ret_wait_status, struct error *err);

/* As pending_profile_finish. */
int heap_profiling_finish(struct heap_profiling *profiling, profile_visitor *visit, void *context,
                          struct error *err);
