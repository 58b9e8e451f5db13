/* Runs the tool on this machine, as the caller's child.
 *
 * 1. The tool's stdout and stderr are replaced by pipes or terminals (capture.h).
 * 2. The observer is forked, and then the tool, which submits to it just before its exec.
 * 3. Until the tool exits, its text and the caller's signals are passed on.
 * 4. The observer's report is read, and the text that is left is passed on. */
#pragma once

#include "services/cache/executor/executor.h"

extern const struct executor local_executor;

/* These run the tool with no observer, and give only its status and usage. They are called as
 * executor.run is. */

/* The tool writes straight to the caller's streams. */
int local_executor_run_bare(const struct executor_action *action, struct execution *execution);

/* A second run, after one whose streams fared as `earlier` says. The tool gets a failing stream in
 * place of one that failed, and the lines that were passed on before are left out. */
int local_executor_run_again(const struct executor_action *action,
                             const struct stream_outcome *earlier, struct execution *execution);
