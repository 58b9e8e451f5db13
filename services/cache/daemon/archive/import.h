/* Takes the records of records.h into the local store, as they come.
 *
 * An artifact is stored only once its SHA-256 and its checksum are right, and an entry only after
 * its artifacts. Nothing else about an entry is judged here, since every look-up does that
 * (archives.h). So an import that fails halfway leaves only whole entries behind. */
#pragma once

#include "services/cache/daemon/archive/archives.h"

/* Returns 1 and the next piece, which lasts until the next call, or 0 after the last. */
typedef int span_source(void *context, struct span *ret);

/* As ImportResponse in archive.proto. */
struct import_summary {
    uint64_t entry_count;
    uint64_t content_bytes;
    uint64_t no_room_count;
    uint64_t retired_count;
    uint64_t unreadable_count;
};

/* Returns -EBADMSG if the records are damaged. On success a new job begins. Its memory grows with
 * the number of artifacts, and not with their sizes. */
int archive_import(struct archives *archives, span_source *source, void *context,
                   struct import_summary *ret, struct error *err);
