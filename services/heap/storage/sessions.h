/* The profiles that still lie in their ledgers (libs/heap_ledger/session.h). `dir` is the directory
 * of them all. Safe for any thread. */
#pragma once

#include "services/heap/storage/profile.h"

/* Adds their ids. */
int sessions_list(const char *dir, time_id_list *ids);

/* Reads the headers of its ledgers, in the order of their ids. Returns -ENOENT if it is not there.
 */
int session_open(const char *dir, const char *id, struct profile *ret, struct error *err);

/* Returns 1 if nothing runs in it, and then no process can join it any more; or else 0. One in
 * which something started or ended within `quiet_ns` counts as running: a process holds no lock
 * between its exec and its next ledger. */
int session_end(const char *dir, const char *id, int64_t quiet_ns, struct error *err);
bool session_has_ended(const char *dir, const char *id);
/* One that has ended. */
void session_remove(const char *dir, const char *id);

/* Appends a copy of as much as is used, up to about `max_bytes`. Returns -ENOENT if it has gone. */
int session_read_ledger(const struct profile *profile, const char *process_id, size_t max_bytes,
                        struct buffer *out);
