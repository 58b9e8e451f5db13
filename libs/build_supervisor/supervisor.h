/* Runs a build with its tools going through the cache, and stores its record as a run.
 *
 * 1. build_new checks the options, reads the project's kiln.yaml, and notes the time and what the
 *    machine has.
 * 2. build_run makes the build's directory (build_dir.h), and starts the command through
 *    `kiln-cc --build`, which redirects its compilers. Each of them appends to the log there.
 * 3. While the command runs, a thread asks git for labels and starts the services that the end
 *    needs, so that the user does not wait for them afterwards.
 * 4. build_store has the trace service import the log.
 *
 * It is for a program that has one thread at step 2. That step forwards signals as
 * libs/base/signal_forwarder.h says, and sets KILN_DIR and KILN_REMAP where the options or
 * kiln.yaml ask for them. */
#pragma once

#include <signal.h>

#include "libs/build_supervisor/progress.h"
#include "libs/trace_import/importer.h"

/* The label of a run that names its heap profile. */
#define HEAP_PROFILE_LABEL "heap_profile"

struct build_options {
    struct services services;
    const struct feedback *feedback;
    char *const *command;    /* ends in NULL */
    struct flag_list labels; /* KEY=VALUE or KEY */
    uint64_t memory_bytes;   /* what the build may use; 0 for what is available at its start */
    bool is_profiled;        /* clang and rustc profile each compile */
    bool has_heap;           /* each tool's allocations are profiled */

    /* Set both or neither. The first is called four times a second while the command runs, and the
     * second before this process is suspended and when the command has ended. */
    void (*show_progress)(const struct build_progress *progress);
    void (*hide_progress)(void);
};

struct build;

/* The options must outlast the result. */
int build_new(const struct build_options *options, struct build **ret, struct error *err);
/* Accepts NULL. */
void build_free(struct build *build);
DEFINE_AUTO(build)

/* The command starts with the signal mask `mask`. Gives its status as waitpid does. This fails only
 * if the command was not started, and the caller can then run it without Kiln. */
int build_run(struct build *build, const sigset_t *mask, int *ret_wait_status, struct error *err);

/* After build_run: KILN_DIR, as an absolute path. */
const char *build_kiln_dir(const struct build *build);

/* Stores the run and its heap profile, and before them what earlier builds have left. Gives what
 * import_recordings does. After a failure the log stays, for a later build to store. */
int build_store(struct build *build, TRACE(ImportResponse) **ret, struct error *err);

/* After build_store: where the run is. That is on this machine if the gateway has failed. */
struct services build_services(const struct build *build);
