/* Keeps the store within its limit, compresses what has gone cold, and has spares made. All happen
 * in threads of their own that take no lock that a compile needs: whoever finds a file gone has a
 * miss. */
#pragma once

#include "libs/base/digest.h"
#include "services/cache/action/result.h"
#include "services/cache/daemon/store/counters.h"

struct upkeep_options {
    int dir_fd; /* KILN_DIR */
    struct counters *counters;
    uint64_t max_size_bytes; /* 0 for no limit */
    uint32_t cold_seconds;   /* 0 to compress nothing */
};

struct upkeep;
int upkeep_new(const struct upkeep_options *options, struct upkeep **ret);
/* Accepts NULL. */
void upkeep_free(struct upkeep *upkeep);

/* NULL, unless one run's files of that size would push out the rest of the store. Then it is the
 * reason, for people. */
const char *upkeep_objection_to_size(struct upkeep *upkeep, uint64_t bytes);
/* Whether the disk can take that much and still leave the build some room. */
bool upkeep_has_room(struct upkeep *upkeep, uint64_t bytes);
/* A hit has used that file. Marking it so waits for a batch. */
void upkeep_note_use(struct upkeep *upkeep, const char *area, const struct digest *name);
/* See spares.h. */
void upkeep_order_spare(struct upkeep *upkeep, const struct artifact *artifact);
/* The store has grown by that much, at most. */
void upkeep_note_growth(struct upkeep *upkeep, uint64_t bytes);
