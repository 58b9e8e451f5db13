/* One stored run: the inputs that it depended on, and its result. */
#pragma once

#include "libs/base/cleanup.h"
#include "services/cache/action/input_set.h"
#include "services/cache/action/result.h"

struct entry {
    struct arena arena; /* holds all that the rest points to */
    struct digest identity;
    struct input_set inputs;
    struct span result; /* encoded, as a hit sends it */
};

void entry_free(struct entry *entry);
DEFINE_AUTO(entry)
/* These keep a copy. */
int entry_set_result(struct entry *entry, struct span result);
int entry_encode_result(struct entry *entry, const struct result *result);
