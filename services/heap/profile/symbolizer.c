#include "services/heap/profile/symbolizer.h"

#include <inttypes.h>
#include <semaphore.h>
#include <sys/stat.h>

#include "libs/base/checksum.h"
#include "libs/base/clock.h"
#include "libs/symbols/debug_files.h"
#include "libs/symbols/indexer.h"

/* Its number rises whenever the same files would give another index. */
#define INDEXES_AREA "indexes-1"
#define IDS_AREA "ids"

enum {
    INDEX_MEMORY_BYTES = 256 << 20,
    MAX_INDEXERS = 2,
};

struct symbolizer {
    struct symbolizer_options options;
    struct memo *indexes;
    sem_t indexers;
};

static void free_symbols(void *value) {
    struct symbols *symbols = value;
    name_cache_free(symbols->names);
    buffer_cleanup(&symbols->bytes);
    free(symbols);
}

struct symbolizer *symbolizer_new(const struct symbolizer_options *options) {
    struct symbolizer *symbolizer = calloc(1, sizeof(*symbolizer));
    if (!symbolizer || !(symbolizer->indexes = memo_new(INDEX_MEMORY_BYTES, free_symbols))) {
        free(symbolizer);
        return NULL;
    }
    symbolizer->options = *options;
    sem_init(&symbolizer->indexers, 0, MAX_INDEXERS);
    return symbolizer;
}

void symbolizer_free(struct symbolizer *symbolizer) {
    if (symbolizer)
        memo_free(symbolizer->indexes);
    free(symbolizer);
}

/* --- A binary's files. */

struct order {
    struct symbolizer *symbolizer;
    const struct module_file *file;
    struct build_id id;
};

struct files {
    VECTOR(struct mapping) mappings;
};

static void files_cleanup(struct files *files) {
    VECTOR_EACH (mapping, &files->mappings)
        mapping_cleanup(mapping);
    vector_cleanup(&files->mappings);
}

static int add_file(void *context, const char *path, struct error *err) {
    struct files *files = context;
    struct mapping mapping = {0};
    if (!vector_reserve(&files->mappings, 1))
        return -ENOMEM;
    return mapping_of_path(path, &mapping) < 0 ? 0 : vector_push(&files->mappings, mapping);
}

/* Leaves the list empty unless that is the very file. */
static int try_path(const struct order *order, const char *path, struct files *files) {
    const struct module_file *wanted = order->file;
    struct stat status;
    int r = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? add_file(files, path, NULL) : 0;
    AUTO(elf_file) struct elf_file file = {0};
    if (r == 0 && files->mappings.count > 0 &&
        elf_file_open(files->mappings.items[0].bytes, &file, NULL) == 0 &&
        (*wanted->build_id.text ? strcmp(elf_file_build_id(&file).text, wanted->build_id.text) == 0
                                : (uint64_t)status.st_size == wanted->file_bytes &&
                                      timespec_to_ns(status.st_mtim) == wanted->modified_ns)) {
        const struct flag_list *dirs = order->symbolizer->options.debug_dirs;
        return debug_files_find(
            path, &file, &(struct debug_search){dirs->items, dirs->count, add_file, files}, NULL);
    }
    elf_file_cleanup(&file);
    file = (struct elf_file){0};
    files_cleanup(files);
    return r;
}

static int find_files(const struct order *order, struct files *files) {
    const struct module_file *wanted = order->file;
    const struct flag_list *dirs = order->symbolizer->options.debug_dirs;
    char path[PATH_MAX];
    int r = *wanted->path == '/' ? try_path(order, wanted->path, files) : 0;
    if (r == 0 && files->mappings.count == 0 &&
        path_format(path, "/proc/%" PRIu32 "/root/%s", wanted->process_id, wanted->path) == 0)
        r = try_path(order, path, files);
    /* A program that runs may have been replaced. */
    if (r == 0 && files->mappings.count == 0 &&
        path_format(path, "/proc/%" PRIu32 "/exe", wanted->process_id) == 0)
        r = try_path(order, path, files);
    for (size_t i = 0; r == 0 && files->mappings.count == 0 && i < dirs->count; i++)
        if (path_format(path, "%s/%s", dirs->items[i], path_basename(wanted->path)) == 0)
            r = try_path(order, path, files);
    return r;
}

static int pour_file(const void *context, size_t index, span_sink *sink, void *sink_context,
                     struct error *err) {
    return sink(sink_context, ((const struct files *)context)->mappings.items[index].bytes);
}

/* --- Its index. */

static struct build_id sum_to_id(const struct buffer *facts) {
    struct checksum sum = checksum_of(buffer_span(facts));
    return build_id_of_bytes((struct span){sum.bytes, sizeof(sum.bytes)});
}

static int build(const struct order *order, const struct files *files, const char *key,
                 struct buffer *out, struct error *err) {
    struct symbolizer *symbolizer = order->symbolizer;
    AUTO(mapping) struct mapping built = {0};
    while (sem_wait(&symbolizer->indexers) < 0)
        continue;
    int r =
        indexer_run(symbolizer->options.dir,
                    &(struct indexer_files){files->mappings.count, pour_file, files}, &built, err);
    sem_post(&symbolizer->indexers);
    if (r < 0)
        return r;
    counter_add(symbolizer->options.built_count, 1);
    struct blobstore *cache = symbolizer->options.cache;
    if (blobstore_put(cache, key, built.bytes, NULL) == 0)
        blobstore_put(cache, blob_key_of(IDS_AREA, order->id.text).text, span_of_text(key), NULL);
    out->size = 0;
    return buffer_sink(out, built.bytes);
}

static int find_index(const struct order *order, struct buffer *out, struct error *err) {
    struct blobstore *cache = order->symbolizer->options.cache;
    AUTO(files) struct files files = {0};
    AUTO(buffer) struct buffer text = {0};
    int r = find_files(order, &files);
    if (r < 0)
        return r;
    if (files.mappings.count == 0) {
        r = blobstore_pour(cache, blob_key_of(IDS_AREA, order->id.text).text, buffer_sink, &text,
                           NULL);
        r = r ?: buffer_sink(&text, (struct span){"", 1});
        r = r ?: blobstore_pour(cache, (const char *)text.data, buffer_sink, out, NULL);
        return r < 0 ? -ENOENT : 0;
    }
    buffer_put_string(&text, order->id.text);
    VECTOR_EACH (mapping, &files.mappings)
        buffer_put_number(&text, mapping->bytes.size);
    struct blob_key key = blob_key_of(INDEXES_AREA, sum_to_id(&text).text);
    return text.failed ? -ENOMEM
           : blobstore_pour(cache, key.text, buffer_sink, out, NULL) == 0
               ? 0
               : build(order, &files, key.text, out, err);
}

static const char *find_allocator(const struct symbol_index *index) {
    static const char *const names[] = {
        "malloc",     "_rjem_malloc", "_rjem_mallocx",     "je_malloc",
        "je_mallocx", "mi_malloc",    "mi_malloc_aligned", "tc_malloc",
        "dlmalloc",   "rpmalloc",     "sn_rust_alloc",     NULL};
    struct symbol symbol;
    for (size_t i = 0; symbol_index_at(index, i, &symbol); i++)
        if (text_matches_any(symbol.name, names))
            return symbol.name;
    return NULL;
}

static int load(const void *context, void **ret, size_t *ret_bytes, struct error *err) {
    struct symbols *symbols = calloc(1, sizeof(*symbols));
    if (!symbols)
        return -ENOMEM;
    int r = find_index(context, &symbols->bytes, err)
                ?: symbol_index_open(buffer_span(&symbols->bytes), &symbols->index, err);
    /* Its names may take as much again. */
    if (r < 0 || !(symbols->names = name_cache_new(symbols->bytes.size))) {
        free_symbols(symbols);
        return r ?: -ENOMEM;
    }
    symbols->allocator = find_allocator(&symbols->index);
    *ret_bytes = 2 * symbols->bytes.size;
    *ret = symbols;
    return 0;
}

int symbolizer_open(struct symbolizer *symbolizer, const struct module_file *file,
                    struct memo_item **ret, struct error *err) {
    AUTO(buffer) struct buffer facts = {0};
    buffer_put_string(&facts, file->path);
    buffer_put_number(&facts, file->file_bytes);
    buffer_put_number(&facts, (uint64_t)file->modified_ns);
    struct order order = {symbolizer, file,
                          *file->build_id.text ? file->build_id : sum_to_id(&facts)};
    /* A stripped copy has the same id. */
    struct stat status;
    buffer_put_string(&facts, order.id.text);
    buffer_put_number(&facts, stat(file->path, &status) == 0 ? (uint64_t)status.st_size : 0);
    return facts.failed
               ? -ENOMEM
               : memo_get(symbolizer->indexes, sum_to_id(&facts).text, load, &order, ret, err);
}
