/* Records which functions a command or a running process calls, and stores that as a run.
 *
 * 1. recording_check_options finds what would fail the import, before anything has run.
 * 2. recording_begin makes a directory. If that fails, the command can still run unrecorded.
 * 3. recording_run runs the command under XRay, perf or kiln-probe, which writes there.
 * 4. recording_store imports what was written.
 *
 * It is for a program that has one thread at step 3. That step forwards signals as
 * libs/base/signal_forwarder.h says. */
#pragma once

#include "libs/trace_record/options.h"

/* Whether a word of the command, or one of the binaries, is a program that is built for XRay. */
bool recording_can_use_xray(const struct record_options *options);

int recording_check_options(const struct record_options *options, struct error *err);

struct recording;

/* The options must outlast the result. */
int recording_begin(const struct record_options *options, struct recording **ret,
                    struct error *err);
/* Removes the directory, unless its import has failed. Accepts NULL. */
void recording_free(struct recording *recording);
DEFINE_AUTO(recording)

/* Returns the exit status as a shell gives it, or an error if the command was not started. */
int recording_run(struct recording *recording, struct error *err);

/* Gives what import_recordings does. If the import fails, the files are kept, and a notice says
 * where. Returns -ESRCH if perf or kiln-probe could not start, and has said why on stderr. */
int recording_store(struct recording *recording, TRACE(ImportResponse) **ret, struct error *err);

/* After recording_store: whether a disk was found to be full. */
bool recording_ran_out_of_room(const struct recording *recording);
