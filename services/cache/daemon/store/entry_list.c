#include "services/cache/daemon/store/entry_list.h"

#include "services/cache/action/layout.h"
#include "services/cache/daemon/store/checksummed_file.h"

static const struct file_format format = {"KILNDEPS", 2};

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

static void remove_entries(struct entry_list *graph) {
    while (graph->count > 0)
        entry_free(graph->entries[--graph->count]);
}

void entry_list_free(struct entry_list *graph) {
    if (graph)
        remove_entries(graph);
    free(graph);
}

static bool decode(struct cursor in, struct entry_list *graph) {
    for (size_t count = cursor_number_below(&in, MAX_ENTRIES + 1); graph->count < count;) {
        struct entry *entry = calloc(1, sizeof(*entry));
        if (!entry)
            return false;
        graph->entries[graph->count++] = entry;
        cursor_copy(&in, &entry->identity, sizeof(entry->identity));
        input_set_decode(&in, &entry->arena, &entry->inputs);
        if (entry_set_result(entry, cursor_sized(&in)) < 0)
            return false;
    }
    return cursor_is_done(&in);
}

int entry_list_load(int dir_fd, const struct digest *key, struct entry_list **ret) {
    struct entry_list *graph = calloc(1, sizeof(*graph));
    if (!graph)
        return -ENOMEM;
    graph->key = *key;
    AUTO(buffer) struct buffer file = {0};
    struct cursor in;
    int r = checksummed_file_load(dir_fd, COMMANDS_DIR, &format, key, &file, &in);
    graph->was_damaged = r == -EBADMSG || (r == 0 && !decode(in, graph));
    if (graph->was_damaged)
        remove_entries(graph);
    *ret = graph;
    return 0;
}

int64_t entry_list_save(int dir_fd, const struct entry_list *graph) {
    AUTO(buffer) struct buffer file = {0};
    checksummed_file_begin(&format, &graph->key, &file);
    buffer_put_number(&file, graph->count);
    for (size_t i = 0; i < graph->count; i++) {
        const struct entry *entry = graph->entries[i];
        buffer_append(&file, &entry->identity, sizeof(entry->identity));
        input_set_encode(&entry->inputs, &file);
        buffer_put_sized(&file, entry->result);
    }
    int r = checksummed_file_save(dir_fd, COMMANDS_DIR, &graph->key, &file);
    return r < 0 ? r : (int64_t)file.size;
}

void entry_list_touch(struct entry_list *graph, size_t index) {
    struct entry *entry = graph->entries[index];
    for (; index > 0; index--)
        graph->entries[index] = graph->entries[index - 1];
    graph->entries[0] = entry;
}

void entry_list_add(struct entry_list *graph, struct entry *entry) {
    size_t index = 0;
    while (index < graph->count && index < MAX_ENTRIES - 1 &&
           !digest_equal(&graph->entries[index]->identity, &entry->identity))
        index++;
    if (index < graph->count)
        entry_free(graph->entries[index]);
    else
        graph->count++;
    graph->entries[index] = entry;
    entry_list_touch(graph, index);
}

size_t entry_list_memory_bytes(const struct entry_list *graph) {
    size_t bytes = sizeof(*graph);
    for (size_t i = 0; i < graph->count; i++)
        bytes += sizeof(struct entry) + graph->entries[i]->arena.total_bytes;
    return bytes;
}
