/* A spare thread that joins in one caller's work at a time.
 *
 * Most of a hit is a stat of each header, during which the launcher's core is idle. Where cores are
 * busy the helper comes late or not at all, and the caller does the work alone. */
#pragma once

#include <stdbool.h>

#include "libs/base/cleanup.h"

struct helper;
int helper_new(struct helper **ret);
void helper_free(struct helper *helper);
DEFINE_AUTO(helper)

/* Asks the helper to call `work`, which it may never get to. Returns false if it is taken. */
bool helper_offer(struct helper *helper, void (*work)(void *context), void *context);

/* After an offer that returned true. Once it returns, `work` is not running and will not start. */
void helper_withdraw(struct helper *helper);
