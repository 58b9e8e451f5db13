/* A ledger (libs/heap_ledger/format.h) as a Process and its stacks.
 *
 * It trusts nothing in the ledger, and takes a copy, which may be of one that is being written.
 * What is damaged is left out, with a warning. Texts last as long as the arena. */
#pragma once

#include "libs/base/arena.h"
#include "services/heap/profile/messages.h"
#include "services/heap/profile/stacks.h"
#include "services/heap/profile/symbolizer.h"

/* From the ledger's first bytes. Returns -EBADFD for a later version. */
int process_read_header(struct span ledger, bool is_locked, struct arena *arena,
                        HEAP(Process) * ret, struct error *err);

/* Whether it is only a step towards another program, as a shell or `env` is. */
bool process_is_intermediate(const HEAP(Process) * process);

/* From the whole ledger. It makes the totals those of the stacks, and adds what only the names can
 * tell. Without a symbolizer, frames are addresses. */
int process_read_stacks(struct span ledger, struct symbolizer *symbolizer, struct arena *arena,
                        HEAP(Process) * process, struct stacks *ret);

/* Has the binaries indexed while they are there. */
void process_index_modules(struct span ledger, struct symbolizer *symbolizer);

/* --- Between the two files. */

/* Returns false if the ledger has none that is whole. */
bool ledger_read_header(struct span ledger, struct ledger_header *ret);
void process_set_totals(HEAP(Process) * process, const struct figures totals[ACCOUNT_COUNT]);
/* Returns 0 or -ENOMEM. Warnings past the first few are dropped. */
int process_warn(HEAP(Process) * process, struct arena *arena, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
