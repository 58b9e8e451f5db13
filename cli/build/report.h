/* A build's report. */
#pragma once

#include "cli/trace/client.h"

enum {
    /* At the end of a build. */
    BRIEF_ROWS = 3,
    /* For `kiln trace build`, and in a job's summary. */
    DEFAULT_ROWS = 10,
};

/* As text with up to `limit` rows in each list, or with --json as the whole message. */
int report_print(const struct options *options, const char *run_id, uint32_t limit, FILE *out,
                 struct error *err);
