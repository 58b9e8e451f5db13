/* Runs a command once kiln-gpu has reserved memory for it.
 *
 * 1. The command's process is made and held, while this program still has one thread.
 * 2. A stream to the service takes a place in line. A signal now ends this process, and with it the
 *    held one.
 * 3. When its turn comes, the command is released, and signals are forwarded to it as
 *    libs/base/signal_forwarder.h says.
 * 4. The reservation lasts as long as the stream, so it ends however this process does. */
#pragma once

#include "libs/client/services.h"
#include "libs/gpu_client/messages.h"

struct gpu_run_options {
    struct services services;
    char *const *command; /* ends in NULL */
    uint64_t reserve_bytes;
    uint64_t max_wait_ns; /* in line; 0 for no limit */
    /* Called when it has to wait, and whenever its place in line changes. May be NULL. */
    void (*on_wait)(const GPU(ReserveResponse) *place);
};

/* Returns the command's status as a shell gives it, or an error if it got no turn. The forwarded
 * signals stay blocked, so that a late one does not replace that status. */
int gpu_run_reserved(const struct gpu_run_options *options, struct error *err);
