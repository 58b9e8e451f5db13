#include "services/cache/daemon/store/entry.h"

void entry_free(struct entry *entry) {
    if (entry)
        arena_cleanup(&entry->arena);
    free(entry);
}

int entry_set_result(struct entry *entry, struct span result) {
    entry->result =
        (struct span){arena_strndup(&entry->arena, result.data, result.size), result.size};
    return entry->result.data ? 0 : -ENOMEM;
}

int entry_encode_result(struct entry *entry, const struct result *result) {
    AUTO(buffer) struct buffer encoded = {0};
    result_encode(result, &encoded);
    return encoded.failed ? -ENOMEM : entry_set_result(entry, buffer_span(&encoded));
}
