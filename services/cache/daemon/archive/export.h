/* Writes what this job has used, as the records of records.h.
 *
 * An archive has nothing else, so it does not grow from job to job. But when a step such as `make`
 * hits, the commands inside it do not run, and the next job needs their entries after an edit. So
 * an archive also has each step's contents, and a step that the job has used brings along:
 *
 * 1. the contents that were imported with that very entry of the step, if there are any;
 * 2. or else all that this job has used inside the step, which has then run;
 * 3. or else the latest contents that were imported for the step. It has then hit on an entry from
 *    elsewhere, or on one that cannot leave this machine.
 *
 * Contents are replaced and never merged, so they do not grow either. */
#pragma once

#include "services/cache/daemon/archive/archives.h"

/* As ExportSummary in archive.proto. */
struct export_summary {
    uint64_t entry_count;
    uint64_t content_bytes;
    uint64_t kept_local_count;
    uint64_t gone_count;
};

/* Its memory grows with the number of entries, and not with their outputs. */
int archive_export(struct archives *archives, span_sink *sink, void *context,
                   struct export_summary *ret, struct error *err);
