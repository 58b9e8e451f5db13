/* A build's directory (libs/build_log/session.h), from its making until its run is stored. */
#pragma once

#include <limits.h>

#include "libs/build_log/log.h"
#include "libs/trace_import/importer.h"

/* AUTO(session) releases one, and leaves the directory as it is. */
struct session {
    char dir[PATH_MAX];
    int log_fd; /* locked, and open for reading */
};
void session_cleanup(struct session *session);

/* `records` start the log. */
int session_create(const char *kiln_dir, bool is_profiled, const struct buffer *records,
                   struct session *ret, struct error *err);

/* Imports the log and the profiles, and then removes the directory. */
int session_store(const struct options *options, const struct session *session,
                  TRACE(ImportResponse) **ret, struct error *err);

/* Stores the builds whose `kiln build` was killed, or could not store them. */
void session_store_abandoned(const struct options *options, const char *kiln_dir);
