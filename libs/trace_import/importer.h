/* Sends recordings to the trace service, which stores them as one run.
 *
 * 1. The binaries that the caller names are sent, and one stream is opened for the run.
 * 2. Each file is sent in pieces. The local service is first offered the file's path instead,
 *    because copying a large perf.data is most of an import's work.
 * 3. While it reads a file, the service asks for the binaries that the file names, and gets those
 *    that this machine has (binaries.h). */
#pragma once

#include "libs/base/flags.h"
#include "libs/base/vector.h"
#include "libs/client/feedback.h"
#include "libs/client/services.h"
#include "libs/trace_import/messages.h"

/* What the user has chosen. All but the first two may be zero. */
struct import_options {
    struct services services;
    const struct feedback *feedback; /* gets progress, and the warnings of the new runs */
    struct flag_list binaries;
    struct flag_list debug_dirs;
    struct flag_list labels; /* as labels.h takes them */
    uint32_t max_events;
};

/* What to import. It does not own its texts. AUTO(import_batch) releases one. */
struct import_batch {
    VECTOR(struct import_file {
        const char *path;      /* "-" is standard input */
        int32_t binary_number; /* these two are as in ImportFile */
        uint64_t command_id;
    })
    files;
    /* They follow those of the options. */
    VECTOR(struct named_binary {
        const char *path;
        const char *name;
    })
    binaries;
    bool is_from_this_boot; /* as in binaries.h */
    bool is_unfiltered;     /* these two are as in ImportFile */
    bool starts_at_exec;
};
void import_batch_cleanup(struct import_batch *batch);

/* Gives the last response, which has a run. The caller holds it in an AUTO(rpc_message). It uses a
 * second thread until it returns. */
int import_recordings(const struct import_options *options, const struct import_batch *batch,
                      TRACE(ImportResponse) **ret, struct error *err);
