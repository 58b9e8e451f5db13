/* A second thread that joins in one caller's work at a time.
 *
 * Most of a hit is a stat of each header, during which the launcher's core is idle. Where cores are
 * busy this thread comes late or not at all, and the caller does the work alone. docs/benchmarks.md
 * has what it gains. */
#pragma once

#include <stdbool.h>

#include "libs/base/cleanup.h"

struct stat_thread;
int stat_thread_new(struct stat_thread **ret);
void stat_thread_free(struct stat_thread *helper);
DEFINE_AUTO(stat_thread)

/* Asks the thread to call `work`, which it may never get to. Returns false if it is taken. */
bool stat_thread_offer(struct stat_thread *helper, void (*work)(void *context), void *context);

/* After an offer that returned true. Once it returns, `work` is not running and will not start. */
void stat_thread_withdraw(struct stat_thread *helper);
