/* Tells a tool's verdict on its inputs, which is cached, from a failure of its surroundings.
 *
 * The observer has ruled out signals, internal errors that have a status of their own, and all code
 * but the toolchain's. The launcher has ruled out tight limits. What is left is a system call that
 * failed, as on a full disk, and a lack of memory. A tool always says so when it gives up for one
 * of those, and for a call it uses the C library's words. So a failure is stored only if it has
 * printed something, in English, that has no such words. The one exception is a file that does not
 * exist, since absent paths are inputs. */
#pragma once

#include "services/cache/action/input_set.h"

/* `streams` are the run's stdout and stderr. */
bool failure_is_verdict(const struct input_set *set, const struct span *streams);
