/* A run or a profile, as a catalog's list names it. */
#pragma once

#include "libs/base/time_id.h"

struct catalog_entry {
    struct time_id id;
    struct time_id place; /* in the order; as a page token, it leads to the entries after this */
};
