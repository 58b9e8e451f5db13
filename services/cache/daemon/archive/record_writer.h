/* Writes the records of records.h, each of them once. */
#pragma once

#include "libs/base/error.h"
#include "libs/base/id_map.h"
#include "services/cache/daemon/archive/records.h"
#include "services/cache/daemon/store/local_store.h"

/* Set the first four, and leave the rest zero. AUTO(record_writer) releases one. */
struct record_writer {
    struct local_store *store;
    span_sink *sink;
    void *context;
    struct error *err;
    struct id_map written;
    uint64_t entry_count;
    uint64_t content_bytes;
};

void record_writer_cleanup(struct record_writer *writer);

/* These two return 1 if the record is in the archive now, or 0 if it had to be left out. */

/* Writes its artifacts first. It is left out if one of them is gone or damaged. `bytes` is the
 * entry as it is encoded. */
int record_writer_put_entry(struct record_writer *writer, const struct record_name *name,
                            const struct entry *entry, struct span bytes);
int record_writer_put_contents(struct record_writer *writer, const struct record_name *name,
                               struct span bytes);

int record_writer_end(struct record_writer *writer);
