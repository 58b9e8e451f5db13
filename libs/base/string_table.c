#include "libs/base/string_table.h"

#include "libs/base/checksum.h"

uint32_t string_table_add(struct string_table *table, struct span text) {
    struct buffer *bytes = &table->bytes;
    if (bytes->size == 0)
        buffer_append(bytes, "", 1);
    if (text.size == 0 || (text.size = strnlen(text.data, text.size)) == 0)
        return 0;
    uint64_t key;
    memcpy(&key, checksum_of(text).bytes, sizeof(key));
    for (uint32_t *id; !bytes->failed && (id = id_map_at(&table->ids, key)); key++) {
        if (*id == ID_NONE) {
            size_t offset = bytes->size;
            buffer_append(bytes, text.data, text.size);
            buffer_append(bytes, "", 1);
            if (bytes->failed || bytes->size > INT32_MAX)
                break;
            return *id = (uint32_t)offset;
        }
        if (span_equal(text, span_of_text(string_table_text(table, *id))))
            return *id;
    }
    bytes->failed = true;
    return 0;
}

void string_table_cleanup(struct string_table *table) {
    buffer_cleanup(&table->bytes);
    id_map_cleanup(&table->ids);
}
