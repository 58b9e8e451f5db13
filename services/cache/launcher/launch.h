/* One command's way through the cache: a hit, a miss, or a run that is not cached.
 *
 * 1. The launcher parses the command, and asks the daemon for an entry of this checkout.
 * 2. If there is none, it finds the checkout's roots and takes the compile lock. Then it has the
 *    daemon search other checkouts and the shared store.
 * 3. After a hit it delivers the outputs (deliver.h). After a miss it runs the tool (miss.h). */
#pragma once

#include <stdint.h>

struct step_rule;

/* `program` is the tool's name or path, and `argv` starts with the name that it is to get. `step`
 * declares the command a step, unless it is NULL. Returns
 * the exit status, unless the launcher becomes the tool or dies of the tool's signal. Whatever goes
 * wrong with the cache, the tool just runs. */
int launch(const char *program, char **argv, const struct step_rule *step, int64_t start_ns);
