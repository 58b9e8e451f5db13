/* The profiles of jobs that have gone, with their own collectors.
 *
 * Each job has its KILN_DIR/heap at DIR/JOB/heap, which outlasts it. Its collector locks that
 * directory, so one that is not locked is an orphan. Its ledgers are named from the indexes that
 * the job's collector left, since the binaries went with the job. */
#pragma once

#include "services/heap/storage/collector.h"

/* Waits for whoever is adopting KILN_DIR/heap. Returns the descriptor that holds its lock. */
int job_dir_lock(const char *kiln_dir);

/* Moves all orphans' profiles to the collector's store, and logs its failures. What fails stays. */
void orphaned_jobs_adopt(struct collector *collector, const char *dir);
