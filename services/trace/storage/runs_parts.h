/* What runs.c and stored_run.c share. */
#pragma once

#include "services/trace/storage/runs.h"

#define SUMMARIES "summaries"
#define TABLES "tables"
#define EVENTS "events"

struct runs {
    struct storage *storage;
    struct retention retention;
    struct memo *summaries;
    struct memo *tables;
};

void stored_run_free_tables(void *run);
