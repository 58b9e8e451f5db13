/* What to change, for a build or for a compiler's profile alone. The rules are in rules.h. */
#pragma once

#include "libs/base/arena.h"
#include "services/trace/builds/schedule.h"
#include "services/trace/run/messages.h"

/* Zero is none. AUTO(advice_list) releases one. */
struct advice_list {
    VECTOR(TRACE(Advice)) rows; /* the greatest saving first */
    struct arena arena;
};
void advice_list_cleanup(struct advice_list *list);

/* The schedule that advice goes by. */
int advice_make_schedule(const TRACE(Run) *summary, const struct run *run, struct schedule *ret);

int advice_find(const TRACE(Run) *summary, const struct schedule *schedule,
                struct advice_list *ret);
