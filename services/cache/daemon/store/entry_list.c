#include "services/cache/daemon/store/entry_list.h"

#include "services/cache/action/layout.h"
#include "services/cache/daemon/store/checksummed_file.h"

static const struct file_format format = {"KILNDEPS", 2};

static void remove_entries(struct entry_list *list) {
    while (list->count > 0)
        entry_free(list->entries[--list->count]);
}

void entry_list_free(struct entry_list *list) {
    if (list)
        remove_entries(list);
    free(list);
}

static bool decode(struct cursor in, struct entry_list *list) {
    for (size_t count = cursor_number_below(&in, MAX_ENTRIES + 1); list->count < count;) {
        struct entry *entry = calloc(1, sizeof(*entry));
        if (!entry)
            return false;
        list->entries[list->count++] = entry;
        cursor_copy(&in, &entry->identity, sizeof(entry->identity));
        cursor_copy(&in, &entry->shared, sizeof(entry->shared));
        input_set_decode(&in, &entry->arena, &entry->inputs);
        if (entry_set_result(entry, cursor_sized(&in)) < 0)
            return false;
    }
    return cursor_is_done(&in);
}

int entry_list_load(int dir_fd, const struct digest *key, struct entry_list **ret) {
    struct entry_list *list = calloc(1, sizeof(*list));
    if (!list)
        return -ENOMEM;
    list->key = *key;
    AUTO(buffer) struct buffer file = {0};
    struct cursor in;
    int r = checksummed_file_load(dir_fd, COMMANDS_DIR, &format, key, &file, &in);
    list->was_damaged = r == -EBADMSG || (r == 0 && !decode(in, list));
    if (list->was_damaged)
        remove_entries(list);
    *ret = list;
    return 0;
}

int64_t entry_list_save(int dir_fd, const struct entry_list *list) {
    AUTO(buffer) struct buffer file = {0};
    file_format_put_header(&format, &list->key, &file);
    buffer_put_number(&file, list->count);
    for (size_t i = 0; i < list->count; i++) {
        const struct entry *entry = list->entries[i];
        buffer_append(&file, &entry->identity, sizeof(entry->identity));
        buffer_append(&file, &entry->shared, sizeof(entry->shared));
        input_set_encode(&entry->inputs, &file);
        buffer_put_sized(&file, entry->result);
    }
    int r = checksummed_file_save(dir_fd, COMMANDS_DIR, &list->key, &file);
    return r < 0 ? r : (int64_t)file.size;
}

void entry_list_touch(struct entry_list *list, size_t index) {
    struct entry *entry = list->entries[index];
    for (; index > 0; index--)
        list->entries[index] = list->entries[index - 1];
    list->entries[0] = entry;
}

void entry_list_add(struct entry_list *list, struct entry *entry) {
    size_t index = 0;
    while (index < list->count && index < MAX_ENTRIES - 1 &&
           !digest_equal(&list->entries[index]->identity, &entry->identity))
        index++;
    if (index < list->count)
        entry_free(list->entries[index]);
    else
        list->count++;
    list->entries[index] = entry;
    entry_list_touch(list, index);
}

void entry_list_remove(struct entry_list *list, struct checksum result) {
    size_t kept_count = 0;
    for (size_t i = 0; i < list->count; i++) {
        if (checksum_equal(checksum_of(list->entries[i]->result), result))
            entry_free(list->entries[i]);
        else
            list->entries[kept_count++] = list->entries[i];
    }
    list->count = kept_count;
}

size_t entry_list_memory_bytes(const struct entry_list *list) {
    size_t bytes = sizeof(*list);
    for (size_t i = 0; i < list->count; i++)
        bytes += sizeof(struct entry) + list->entries[i]->arena.total_bytes;
    return bytes;
}
