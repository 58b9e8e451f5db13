#include "services/cache/depgraph.h"

#include "libs/base/file.h"
#include "services/cache/common/layout.h"
#include "services/cache/store_files.h"

static const char magic[8] = "KILNDEPS";

enum {
    FORMAT_VERSION = 1,
    MAX_FILE_BYTES = 512 << 20,
};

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

static void remove_entries(struct depgraph *graph) {
    while (graph->count > 0)
        entry_free(graph->entries[--graph->count]);
}

void depgraph_free(struct depgraph *graph) {
    if (graph)
        remove_entries(graph);
    free(graph);
}

static void put_header(const struct digest *key, struct buffer *out) {
    buffer_append(out, magic, sizeof(magic));
    buffer_put_number(out, FORMAT_VERSION);
    buffer_append(out, key, sizeof(*key));
}

static bool decode(struct span file, struct depgraph *graph) {
    struct checksum checksum;
    AUTO(buffer) struct buffer header = {0};
    put_header(&graph->key, &header);
    if (header.failed || file.size < header.size + sizeof(checksum) ||
        memcmp(file.data, header.data, header.size) != 0)
        return false;
    file.size -= sizeof(checksum);
    memcpy(&checksum, (const char *)file.data + file.size, sizeof(checksum));
    if (!checksum_equal(checksum, checksum_of(file)))
        return false;

    struct cursor in =
        cursor_over((struct span){(const char *)file.data + header.size, file.size - header.size});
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

int depgraph_load(int dir_fd, const struct digest *key, struct depgraph **ret) {
    struct depgraph *graph = calloc(1, sizeof(*graph));
    if (!graph)
        return -ENOMEM;
    graph->key = *key;
    AUTO(buffer) struct buffer file = {0};
    if (file_read(dir_fd, stored_path_of(COMMANDS_DIR, key).text, MAX_FILE_BYTES, &file) < 0 ||
        !decode(buffer_span(&file), graph))
        remove_entries(graph);
    *ret = graph;
    return 0;
}

int depgraph_save(int dir_fd, const struct depgraph *graph) {
    AUTO(buffer) struct buffer file = {0};
    put_header(&graph->key, &file);
    buffer_put_number(&file, graph->count);
    for (size_t i = 0; i < graph->count; i++) {
        const struct entry *entry = graph->entries[i];
        buffer_append(&file, &entry->identity, sizeof(entry->identity));
        input_set_encode(&entry->inputs, &file);
        buffer_put_sized(&file, entry->result);
    }
    struct checksum checksum = checksum_of(buffer_span(&file));
    buffer_append(&file, &checksum, sizeof(checksum));
    if (file.failed)
        return -ENOMEM;
    return store_files_write(dir_fd, stored_path_of(COMMANDS_DIR, &graph->key).text,
                             buffer_span(&file));
}

void depgraph_touch(struct depgraph *graph, size_t index) {
    struct entry *entry = graph->entries[index];
    for (; index > 0; index--)
        graph->entries[index] = graph->entries[index - 1];
    graph->entries[0] = entry;
}

void depgraph_add(struct depgraph *graph, struct entry *entry) {
    size_t index = 0;
    while (index < graph->count && index < MAX_ENTRIES - 1 &&
           !digest_equal(&graph->entries[index]->identity, &entry->identity))
        index++;
    if (index < graph->count)
        entry_free(graph->entries[index]);
    else
        graph->count++;
    graph->entries[index] = entry;
    depgraph_touch(graph, index);
}

size_t depgraph_memory_bytes(const struct depgraph *graph) {
    size_t bytes = sizeof(*graph);
    for (size_t i = 0; i < graph->count; i++)
        bytes += sizeof(struct entry) + graph->entries[i]->arena.total_bytes;
    return bytes;
}
