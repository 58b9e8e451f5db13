/* A recording that the service reads where it lies, which saves sending and copying it.
 *
 * Copying a large perf.data is most of an import's work. Only a client on the Unix socket may ask
 * for this, because one on TCP must not name the server's files. */
#pragma once

#include "kiln/trace/v1/trace.rpc.h"
#include "services/trace/run/draft.h"
#include "services/trace/sources/input.h"

/* Start with `fd` at -1. AUTO(local_file) closes one. */
struct local_file {
    int fd;
    struct draft *draft;
    uint64_t size;
    uint64_t done;
};
void local_file_cleanup(struct local_file *file);

/* Returns false unless it is the very file that the client means. The input reports its progress to
 * the draft, and lasts as long as `ret`. */
bool local_file_open(const TRACE(LocalFile) *wanted, struct draft *draft, struct local_file *ret,
                     struct input *ret_input);
