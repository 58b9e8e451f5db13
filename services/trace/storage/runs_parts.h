/* What runs.c and stored_run.c share. */
#pragma once

#include "services/trace/storage/runs.h"

#define TABLES "tables"
#define EVENTS "events"

struct runs {
    struct storage *storage;
    struct catalog *catalog;
    uint64_t max_run_bytes; /* 0 for no limit */
    struct memo *summaries;
    struct memo *tables;
};

void stored_run_free_tables(void *run);
