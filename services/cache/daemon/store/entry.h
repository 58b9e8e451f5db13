/* One stored run: the inputs that it depended on, and its result. */
#pragma once

#include "libs/base/cleanup.h"
#include "services/cache/action/input_set.h"
#include "services/cache/action/result.h"

/* What other machines know an entry by. All zero for one that must stay on this machine. */
struct shared_name {
    struct digest key; /* see remote/remote_entry.h */
    uint64_t command;  /* the same for all versions of the command's source */
};

static inline bool shared_name_is_set(const struct shared_name *name) {
    static const struct digest none = {{0}};
    return !digest_equal(&name->key, &none);
}

struct entry {
    struct arena arena; /* holds all that the rest points to */
    struct digest identity;
    struct shared_name shared;
    struct input_set inputs;
    struct span result; /* encoded, as a hit sends it */
};

void entry_free(struct entry *entry);
DEFINE_AUTO(entry)
/* These keep a copy. */
int entry_set_result(struct entry *entry, struct span result);
int entry_encode_result(struct entry *entry, const struct result *result);
