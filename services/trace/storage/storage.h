/* Where the service keeps things: DIR/trace/v1, and with a bucket PREFIX/trace/v1 in that. */
#pragma once

#include "libs/catalog/stores.h"

#define TRACE_COUNTERS(X)    \
    X(import_count)          \
    X(failed_import_count)   \
    X(imported_bytes)        \
    X(imported_event_count)  \
    X(imported_sample_count) \
    X(expired_run_count)     \
    X(uploaded_file_count)   \
    X(uploaded_bytes)        \
    X(built_index_count)     \
    X(symbolized_address_count)

/* AUTO(storage) releases one; zero is one that is not open. It must not be moved. */
struct storage {
    struct stores stores;
    /* Binaries are in the bucket, or else only in the cache. `files` reads them through it. */
    struct blobstore *binaries;
    struct blobstore *files;
    struct blobstore *run_data; /* the durable store, and with a bucket through the cache */
    struct {
#define X(name) uint64_t name;
        TRACE_COUNTERS(X)
#undef X
    } counters;
};

int storage_open(struct storage *storage, const struct stores_options *options, struct error *err);
void storage_cleanup(struct storage *storage);
