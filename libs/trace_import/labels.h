/* The labels that a user gives to a run. */
#pragma once

#include "libs/base/arena.h"
#include "libs/base/flags.h"
#include "libs/trace_import/messages.h"

/* From texts KEY=VALUE or KEY, with their secrets masked. The labels last as long as the arena. */
int parse_labels(const struct flag_list *texts, struct arena *arena, TRACE(Label) ***ret,
                 size_t *ret_count, struct error *err);
