/* The summary of a CI job: a file of Markdown that GITHUB_STEP_SUMMARY names, and that the CI
 * system shows on the job's page. */
#pragma once

#include "libs/base/error.h"

/* NULL if the job has none. */
const char *job_summary_path(void);

/* Appends the command and its report, with the secrets of this process's environment masked. It
 * appends all of that or nothing, and nothing that would bring the file near GitHub's limit. */
int job_summary_append(const char *path, char *const *command, const char *report,
                       struct error *err);
