/* What a prefetch (prefetch.h) is told. */
#pragma once

#include "services/cache/daemon/remote/remote.h"
#include "services/cache/daemon/remote/used_list.h"
#include "services/cache/daemon/validate/validator.h"

/* All that it points to must outlive the prefetch. */
struct prefetch_options {
    struct remote *remote;
    struct local_store *store;
    const struct validator *validator;
    struct build_entries *entries;
    struct list_name own_list;
    struct list_name main_list;
    uint64_t max_bytes;
};
