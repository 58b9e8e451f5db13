/* A build's directory (libs/build_log/session.h), from its making until its run is stored.
 *
 * The build's record is a file there that its launchers append to. So it needs no daemon, two
 * builds cannot mix, and it outlives SIGKILL: a later build stores what an earlier one has left. */
#pragma once

#include <limits.h>

#include "libs/build_log/log.h"
#include "libs/trace_import/importer.h"

/* Start with `log_fd` at -1. AUTO(build_dir) releases one, and leaves the directory as it is. */
struct build_dir {
    char path[PATH_MAX];
    int log_fd; /* locked, and open for reading */
};
void build_dir_cleanup(struct build_dir *dir);

/* `records` start the log. */
int build_dir_create(struct build_dir *dir, const char *kiln_dir, bool is_profiled,
                     const struct buffer *records, struct error *err);

/* Gives it another of the files that session.h lists. Empty content makes none. */
int build_dir_add_file(const struct build_dir *dir, const char *name, struct span content);

/* Imports the log and the profiles, and then removes the directory. */
int build_dir_store(const struct build_dir *dir, const struct import_options *options,
                    TRACE(ImportResponse) **ret, struct error *err);

/* Stores the builds whose supervisor was killed or could not store them, with a notice for each. */
void build_dir_store_abandoned(const char *kiln_dir, const struct import_options *options);
