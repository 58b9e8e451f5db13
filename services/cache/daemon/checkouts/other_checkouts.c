#include "services/cache/daemon/checkouts/other_checkouts.h"

#include "libs/base/sha256.h"

static struct digest key_of(const struct search *search) {
    return query_key(&search->query, search->portable_command);
}

static bool offer_entries(struct local_store *store, const struct digest *key,
                          struct lookup *lookup) {
    AUTO(entry_list) struct entry_list *list = NULL;
    if (local_store_load_entries(store, key, &list) < 0)
        return false;
    for (size_t i = 0; i < list->count; i++) {
        struct candidate candidate = {list->entries[i], .origin = ORIGIN_OTHER_CHECKOUT};
        if (lookup->offer(lookup, &candidate))
            return true;
    }
    return false;
}

static int find(struct entry_source *source, struct lookup *lookup) {
    struct local_store *store = ((struct other_checkouts *)source)->store;
    if (lookup->search->portable_command.size == 0)
        return 0;
    struct digest portable_key = key_of(lookup->search);
    AUTO(hint_list) struct hint_list siblings;
    local_store_load_hints(store, HINT_SIBLINGS, &portable_key, &siblings);
    for (size_t i = 0; i < siblings.count; i++) {
        const struct digest *key = siblings.items[i].data;
        if (siblings.items[i].size != sizeof(*key) || digest_equal(key, &lookup->key))
            continue;
        if (offer_entries(store, key, lookup))
            return 1;
    }
    return 0;
}

static int publish(struct entry_source *source, struct publication *publication) {
    struct local_store *store = ((struct other_checkouts *)source)->store;
    if (publication->search->portable_command.size == 0)
        return 0;
    struct digest portable_key = key_of(publication->search);
    local_store_add_hint(store, HINT_SIBLINGS, &portable_key,
                         (struct span){&publication->key, sizeof(publication->key)});
    return 0;
}

struct other_checkouts other_checkouts_of(struct local_store *store) {
    return (struct other_checkouts){{.find = find, .publish = publish}, store};
}
