/* Builds an index in a process of its own: this program again, with INDEXER_ARGUMENT. A binary that
 * crashes libdw then costs one call, and libdw's memory goes back to the system. */
#pragma once

#include "libs/base/error.h"
#include "libs/base/mapping.h"

#define INDEXER_ARGUMENT "--be-indexer"

/* The files of one binary, as index_builder.h wants them. */
struct indexer_files {
    size_t count;
    /* Passes one of them to `sink`. */
    int (*read)(const void *context, size_t index, span_sink *sink, void *sink_context,
                struct error *err);
    const void *context;
};

/* Keeps files with no name in `dir` meanwhile. Returns -EINVAL if the binary is damaged. */
int indexer_run(const char *dir, const struct indexer_files *files, struct mapping *ret,
                struct error *err);

/* Standard input is a file of: the files, each padded to 8 bytes; their sizes; and their number.
 * The index goes to standard output, or the cause of a failure to standard error. */
int indexer_main(void);
