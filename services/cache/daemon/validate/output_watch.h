/* Finds out whether anyone but the run itself has written an output.
 *
 * A file that two commands write at once holds bytes of both, and its stamp cannot show that. So:
 *
 * 1. Each time that the run has opened an output for writing, or renamed a file into its place, the
 *    observer holds the tool until the file is watched.
 * 2. inotify reports each closing of the file after writing, whoever had opened it, and whenever.
 * 3. Once the outputs have been copied, there must have been no more closings than the run has made
 *    openings, and nobody may have the file open for writing still.
 *
 * The daemon does this, and not the observer, because closing an inotify instance takes 10 ms,
 * which would be added to each miss, and a user may have only 128. It is safe for any thread. */
#pragma once

#include "libs/base/cleanup.h"
#include "services/cache/action/stamp.h"

struct output_watch;

int output_watch_new(struct output_watch **ret);
void output_watch_free(struct output_watch *watch);
DEFINE_AUTO(output_watch)

/* A file that is renamed may be open already. The files of a run that is never stored are forgotten
 * as others come. */
int output_watch_add(struct output_watch *watch, uint64_t run_id, const char *path,
                     bool is_renamed);

/* `stamp` tells which file was at `path` when the run ended. Returns -ESTALE if another has written
 * it, or -ENODATA if it has not been watched all along. */
int output_watch_check(struct output_watch *watch, uint64_t run_id, const char *path,
                       const struct stamp *stamp);

void output_watch_forget(struct output_watch *watch, uint64_t run_id);
