/* What a method of recording fills in: first how to start the command, and then what to import. */
#pragma once

#include <limits.h>

#include "libs/base/arena.h"
#include "libs/trace_record/options.h"

struct plan {
    const struct record_options *options;
    char dir[PATH_MAX]; /* for the files of the recording */
    struct arena arena;
    struct flag_list arguments;      /* of what is run, before the user's command */
    struct flag_list variables;      /* NAME=VALUE, for it alone */
    struct flag_list perf_arguments; /* if there are any, for attached_perf.h */
    struct import_batch batch;
    bool is_out_of_memory; /* the functions below set it, so that their callers need not check */
};
void plan_cleanup(struct plan *plan);

/* The text lasts as long as the plan, and is added to `list` unless that is NULL. */
const char *plan_add_text(struct plan *plan, struct flag_list *list, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Adds --NAME=VALUE, unless the value is NULL. */
void plan_add_flag(struct plan *plan, struct flag_list *list, const char *name, const char *value);

/* Names a file of the directory for the import, and returns its path. */
const char *plan_add_file(struct plan *plan, const char *name);
/* Returns -ESRCH if that file is missing or empty. `program` was to write it, and has said why it
 * did not. */
int plan_check_file(const struct plan *plan, const char *program, struct error *err);
