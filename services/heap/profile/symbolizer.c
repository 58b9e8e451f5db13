#include "services/heap/profile/symbolizer.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "libs/base/checksum.h"
#include "libs/base/clock.h"
#include "libs/heap_ledger/allocators.h"
#include "libs/symbols/debug_files.h"

#define IDS_AREA "ids"

enum {
    INDEX_MEMORY_BYTES = 256 << 20,
    MAX_INDEXERS = 2,
};

struct symbolizer {
    const struct flag_list *debug_dirs;
    struct index_cache *indexes;
};

static const void *find_allocator(const struct symbol_index *index) {
    struct symbol symbol;
    for (size_t i = 0; symbol_index_at(index, i, &symbol); i++)
        if (allocator_is_entry_point(symbol.name))
            return symbol.name;
    return NULL;
}

int symbolizer_new(const struct symbolizer_options *options, struct symbolizer **ret) {
    AUTO(memory) struct symbolizer *symbolizer = calloc(1, sizeof(*symbolizer));
    if (!symbolizer)
        return -ENOMEM;
    symbolizer->debug_dirs = options->debug_dirs;
    struct index_cache_options indexes = {
        .dir = options->dir,
        .store = options->cache,
        .max_memory_bytes = INDEX_MEMORY_BYTES,
        .max_indexers = MAX_INDEXERS,
        .built_count = options->built_count,
        .derive = find_allocator,
    };
    int r = index_cache_new(&indexes, &symbolizer->indexes);
    if (r < 0)
        return r;
    *ret = MOVE(symbolizer);
    return 0;
}

void symbolizer_free(struct symbolizer *symbolizer) {
    if (symbolizer)
        index_cache_free(symbolizer->indexes);
    free(symbolizer);
}

/* --- A binary's files. */

struct file_search {
    const struct flag_list *debug_dirs;
    const struct module_file *wanted;
    struct build_id id;
    VECTOR(struct mapping) found; /* the binary, and then its debug files */
};

static void file_search_cleanup(struct file_search *search) {
    VECTOR_EACH (mapping, &search->found)
        mapping_cleanup(mapping);
    vector_cleanup(&search->found);
}

static int add_debug_file(void *context, const char *path, struct error *err) {
    struct file_search *search = context;
    struct mapping mapping = {0};
    if (!vector_reserve(&search->found, 1))
        return -ENOMEM;
    return mapping_of_path(path, &mapping) < 0 ? 0 : vector_push(&search->found, mapping);
}

static bool is_wanted(const struct module_file *wanted, const struct elf_file *file,
                      const struct stat *status) {
    if (*wanted->build_id.text)
        return strcmp(elf_file_build_id(file).text, wanted->build_id.text) == 0;
    return (uint64_t)status->st_size == wanted->file_bytes &&
           timespec_to_ns(status->st_mtim) == wanted->modified_ns;
}

/* Returns 1 if that is the very file, and has then added it and its debug files. Otherwise 0. */
static int try_path(struct file_search *search, const char *path) {
    struct stat status;
    AUTO(mapping) struct mapping mapping = {0};
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) || mapping_of_path(path, &mapping) < 0)
        return 0;
    AUTO(elf_file) struct elf_file file = {0};
    if (elf_file_open(mapping.bytes, &file, NULL) < 0 || !is_wanted(search->wanted, &file, &status))
        return 0;
    int r = vector_push(&search->found, MOVE_LEAVING(mapping, (struct mapping){0}));
    if (r < 0)
        return r;
    const struct flag_list *dirs = search->debug_dirs;
    struct debug_search debug = {dirs->items, dirs->count, add_debug_file, search};
    r = debug_files_find(path, &file, &debug, NULL);
    return r < 0 ? r : 1;
}

static int try_path_below(struct file_search *search, const char *dir, const char *name) {
    char path[PATH_MAX];
    if (path_format(path, "%s/%s", dir, name) < 0)
        return 0;
    return try_path(search, path);
}

/* Returns as try_path does. */
static int find_files(struct file_search *search) {
    const struct module_file *wanted = search->wanted;
    int r = *wanted->path == '/' ? try_path(search, wanted->path) : 0;
    if (r != 0)
        return r;
    char dir[32];
    snprintf(dir, sizeof(dir), "/proc/%" PRIu32 "/root", wanted->process_id);
    r = try_path_below(search, dir, wanted->path);
    if (r != 0)
        return r;
    /* A program that runs may have been replaced. */
    snprintf(dir, sizeof(dir), "/proc/%" PRIu32, wanted->process_id);
    r = try_path_below(search, dir, "exe");
    if (r != 0)
        return r;
    for (size_t i = 0; i < search->debug_dirs->count; i++) {
        r = try_path_below(search, search->debug_dirs->items[i], path_basename(wanted->path));
        if (r != 0)
            return r;
    }
    return 0;
}

static int read_file(const void *context, size_t index, span_sink *sink, void *sink_context,
                     struct error *err) {
    const struct file_search *search = context;
    return sink(sink_context, search->found.items[index].bytes);
}

/* --- Its index. */

static struct build_id sum_to_id(const struct buffer *facts) {
    struct checksum sum = checksum_of(buffer_span(facts));
    return build_id_of_bytes((struct span){sum.bytes, sizeof(sum.bytes)});
}

static int locate_index(void *context, struct index_source *ret) {
    struct file_search *search = context;
    int r = find_files(search);
    if (r < 0)
        return r;
    AUTO(buffer) struct buffer facts = {0};
    buffer_put_string(&facts, search->id.text);
    VECTOR_EACH (mapping, &search->found)
        buffer_put_number(&facts, mapping->bytes.size);
    if (facts.failed)
        return -ENOMEM;
    snprintf(ret->name, sizeof(ret->name), "%.64s", sum_to_id(&facts).text);
    ret->files = (struct indexer_files){search->found.count, read_file, search};
    ret->alias = blob_key_of(IDS_AREA, search->id.text);
    return 0;
}

int symbolizer_open(struct symbolizer *symbolizer, const struct module_file *file,
                    struct memo_item **ret, struct error *err) {
    AUTO(buffer) struct buffer facts = {0};
    buffer_put_string(&facts, file->path);
    buffer_put_number(&facts, file->file_bytes);
    buffer_put_number(&facts, (uint64_t)file->modified_ns);
    AUTO(file_search)
    struct file_search search = {symbolizer->debug_dirs, file,
                                 .id = *file->build_id.text ? file->build_id : sum_to_id(&facts)};
    /* A stripped copy has the same id. */
    struct stat status;
    buffer_put_string(&facts, search.id.text);
    buffer_put_number(&facts, stat(file->path, &status) == 0 ? (uint64_t)status.st_size : 0);
    if (facts.failed)
        return -ENOMEM;
    return index_cache_get(symbolizer->indexes, sum_to_id(&facts).text, locate_index, &search, ret,
                           err);
}
