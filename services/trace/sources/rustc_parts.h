/* Sorts the labels of rustc's profile into the parts that a `struct compile` has. */
#pragma once

#include "services/trace/run/draft.h"
#include "services/trace/run/stretches.h"

enum rustc_part {
    PART_NOT_YET_KNOWN,
    PART_OTHER,
    PART_BACK_END,
    PART_UNIT,  /* of the back end too: once for each unit that is compiled */
    PART_REUSE, /* and once for each that is not */
    PART_SESSION,
    PART_LINK,
    PART_MACROS,
    PART_COLLECTOR,
    PART_INSTANCE,
    PART_BODY,
    PART_COUNT,
};
enum rustc_part rustc_part_of(const char *label);

/* Zero is an empty one. AUTO(rustc_parts) releases one. */
struct rustc_parts {
    struct compile compile;
    stretch_vector stretches[PART_COUNT];
};
void rustc_parts_cleanup(struct rustc_parts *parts);

int rustc_parts_add(struct rustc_parts *parts, enum rustc_part part, struct stretch stretch);
/* Fills in the wall times. */
int rustc_parts_finish(struct rustc_parts *parts, uint64_t wall_ns);

/* Adds a row for a printed table, all of whose items the draft has. */
int rustc_parts_add_table(struct draft *draft);
