#include "services/trace/run/draft.h"

#include <inttypes.h>
#include <stdarg.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "libs/base/utf8.h"
#include "libs/symbols/demangle.h"
#include "libs/symbols/function_path.h"

enum {
    MAX_WARNINGS = 50,
};

int draft_scratch_file(struct draft *draft) {
    int fd = file_create_nameless(draft->host.spool_dir);
    return fd < 0 ? error_wrap(draft->err, fd, "write to the service's disk") : fd;
}

int draft_start(struct draft *draft, const struct import_host *host, struct error *err) {
    *draft = (struct draft){*host, err, .summary = TRACE_INIT(RUN)};
    draft_string(draft, (struct span){0});
    draft->spool.fd = draft_scratch_file(draft);
    return draft->spool.fd < 0 ? draft->spool.fd : 0;
}

void draft_cleanup(struct draft *draft) {
    run_cleanup(&draft->run);
    spool_cleanup(&draft->spool);
    samples_cleanup(&draft->samples);
    sums_cleanup(&draft->sums);
    VECTOR_EACH (binary, &draft->binaries)
        id_map_cleanup(&(*binary)->functions);
    vector_cleanup(&draft->binaries);
    arena_cleanup(&draft->arena);
    vector_cleanup(&draft->sources);
    vector_cleanup(&draft->warnings);
    id_map_cleanup(&draft->named_functions);
    id_map_cleanup(&draft->small_ids);
    id_map_cleanup(&draft->threads);
    buffer_cleanup(&draft->text);
}

char *draft_copy(struct draft *draft, struct span text) {
    char *copy = arena_strndup(&draft->arena, text.size ? text.data : "", text.size);
    if (copy)
        utf8_repair(copy);
    draft->text.failed |= !copy;
    return copy ?: "";
}

static char *copy_file_name(struct draft *draft, const char *path) {
    const char *name = path_basename(path);
    return draft_copy(draft, (struct span){name, strnlen(name, MAX_FILE_NAME_BYTES)});
}

int draft_report(struct draft *draft, const char *stage, uint64_t done, uint64_t total) {
    const struct import_host *host = &draft->host;
    return host->report ? host->report(host->context, stage, done, total, draft->err) : 0;
}

static int too_many(struct draft *draft, int limit, const char *what) {
    return error_set(draft->err, -EFBIG, "a run has %d %s at most", limit, what);
}

int draft_add_label(struct draft *draft, const char *key, const char *value) {
    TRACE(Run) *summary = &draft->summary;
    if (summary->n_labels == MAX_RUN_LABELS || !*key ||
        strlen(key) + strlen(value) > MAX_RUN_LABEL_BYTES)
        return error_set(draft->err, -EINVAL,
                         "a run has up to %d labels, each with a key, and of up to %d bytes",
                         MAX_RUN_LABELS, MAX_RUN_LABEL_BYTES);
    summary->labels =
        summary->labels ?: arena_new_array(&draft->arena, MAX_RUN_LABELS, sizeof(void *));
    TRACE(Label) *label = arena_new_array(&draft->arena, 1, sizeof(*label));
    if (!summary->labels || !label)
        return -ENOMEM;
    *(summary->labels[summary->n_labels++] = label) = (TRACE(Label))TRACE_INIT(LABEL);
    label->key = draft_copy(draft, span_of_text(key));
    label->value = draft_copy(draft, span_of_text(value));
    return 0;
}

void draft_forget_source(struct draft *draft) {
    draft->sources.count--;
}

int draft_begin_source(struct draft *draft, const char *name) {
    if (draft->sources.count == MAX_SOURCES)
        return too_many(draft, MAX_SOURCES, "files");
    TRACE(Source) *source = arena_new_array(&draft->arena, 1, sizeof(*source));
    if (!source)
        return -ENOMEM;
    *source = (TRACE(Source))TRACE_INIT(SOURCE);
    source->name = copy_file_name(draft, name);
    id_map_cleanup(&draft->small_ids);
    id_map_cleanup(&draft->threads);
    return vector_push(&draft->sources, source);
}

__attribute__((format(printf, 3, 0))) static void warn(struct draft *draft, const char *subject,
                                                       const char *format, va_list arguments) {
    char text[1024];
    int length = snprintf(text, sizeof(text), "%s%s", subject, *subject ? ": " : "");
    vsnprintf(text + length, sizeof(text) - (size_t)length, format, arguments);
    if (draft->warnings.count == MAX_WARNINGS)
        snprintf(text, sizeof(text), "there are more warnings than these");
    if (draft->warnings.count <= MAX_WARNINGS)
        draft->text.failed |=
            vector_push(&draft->warnings, draft_copy(draft, span_of_text(text))) < 0;
    draft->summary.warnings = draft->warnings.items;
    draft->summary.n_warnings = draft->warnings.count;
}

void draft_warn_of_source(struct draft *draft, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    warn(draft, draft_source(draft)->name, format, arguments);
    va_end(arguments);
}

void draft_warn(struct draft *draft, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    warn(draft, "", format, arguments);
    va_end(arguments);
}

int64_t draft_add_binary(struct draft *draft, const struct found_binary *found) {
    TRACE(Binary) message = TRACE_INIT(BINARY);
    message.name = copy_file_name(draft, found->name);
    message.sha256 = draft_copy(draft, span_of_text(found->sha256 ?: ""));
    message.build_id = draft_copy(draft, span_of_text(found->build_id ?: ""));
    message.instrumented_function_count =
        found->index ? found->index->facts.xray_function_count : 0;
    for (size_t i = 0; i < draft->binaries.count; i++) {
        const TRACE(Binary) *other = &draft->binaries.items[i]->message;
        if (strcmp(other->name, message.name) == 0 && strcmp(other->sha256, message.sha256) == 0 &&
            strcmp(other->build_id, message.build_id) == 0)
            return (int64_t)i;
    }
    if (draft->binaries.count == MAX_BINARIES)
        return too_many(draft, MAX_BINARIES, "binaries");
    struct draft_binary *binary = arena_new_array(&draft->arena, 1, sizeof(*binary));
    if (!binary || vector_push(&draft->binaries, binary) < 0)
        return -ENOMEM;
    *binary = (struct draft_binary){message, found->index, .handle = found->handle};
    return (int64_t)draft->binaries.count - 1;
}

/* --- Threads. */

static uint32_t small_id(struct draft *draft, uint64_t id) {
    uint32_t *small = id_map_at(&draft->small_ids, id);
    if (small && *small == ID_NONE)
        *small = (uint32_t)draft->small_ids.count;
    draft->text.failed |= !small;
    return small ? *small : 0;
}

int64_t draft_thread(struct draft *draft, uint64_t process_id, uint64_t id,
                     uint64_t ticks_per_second) {
    uint64_t key = id_pair(small_id(draft, process_id), small_id(draft, id));
    uint32_t index = id_map_find(&draft->threads, key);
    if (index != ID_NONE)
        return index;
    if ((index = (uint32_t)draft->run.threads.count) == MAX_THREADS)
        return too_many(draft, MAX_THREADS, "threads");
    int r = vector_add(&draft->run.threads, id, .process_id = process_id)
                ?: vector_add(&draft->spool.threads, .ticks_per_second = ticks_per_second)
                       ?: id_map_set(&draft->threads, key, index);
    return r < 0 ? (int64_t)r : index;
}

uint32_t draft_string(struct draft *draft, struct span text) {
    char storage[256];
    AUTO(buffer) struct buffer copy = BUFFER_ON(storage);
    buffer_append(&copy, text.data, text.size < MAX_NAME_BYTES ? text.size : MAX_NAME_BYTES);
    buffer_append(&copy, "", 1);
    draft->text.failed |= copy.failed;
    if (copy.failed)
        return 0;
    utf8_repair((char *)copy.data);
    return string_table_add(&draft->run.strings, buffer_span(&copy));
}

/* --- Functions. */

/* A name from a tracer may be any words, which are then their own path. */
static int64_t add_function(struct draft *draft, struct function function, const char *name,
                            bool is_code) {
    if (draft->run.functions.count == MAX_FUNCTIONS)
        return too_many(draft, MAX_FUNCTIONS, "functions");
    struct buffer *text = &draft->text;
    text->size = 0;
    is_code |= demangle(name, text) || strstr(name, "::");
    function.path = function.symbol = draft_string(draft, buffer_span(text));
    if (is_code) {
        text->size = 0;
        function_path(run_text(&draft->run, function.symbol), text);
        function.path = draft_string(draft, buffer_span(text));
    }
    if (text->failed || draft->run.strings.bytes.failed ||
        vector_push(&draft->run.functions, function) < 0)
        return -ENOMEM;
    return (int64_t)draft->run.functions.count - 1;
}

int64_t draft_function_at(struct draft *draft, uint32_t binary, uint64_t address, bool is_entry) {
    struct draft_binary *owner = draft->binaries.items[binary];
    struct symbol symbol = {.address = address};
    if (!symbol_index_find(owner->index, address, &symbol) && !is_entry)
        return -ENOENT;
    uint32_t known = id_map_find(&owner->functions, symbol.address);
    if (known != ID_NONE)
        return known;
    struct frame own = symbol_index_entry(owner->index, symbol.address);
    char nameless[MAX_FILE_NAME_BYTES + 32];
    snprintf(nameless, sizeof(nameless), "[%s+0x%" PRIx64 "]", owner->message.name, address);
    struct function function = {
        .file = draft_string(draft, span_of_text(own.file)), own.line, .binary = binary};
    int64_t index = add_function(draft, function, *own.function ? own.function : nameless, true);
    return index < 0 ? index : id_map_set(&owner->functions, symbol.address, (uint32_t)index) ?: index;
}

int64_t draft_function_named(struct draft *draft, uint32_t binary, struct span name) {
    uint32_t id = draft_string(draft, name);
    uint32_t known = id_map_find(&draft->named_functions, id_pair(binary, id));
    if (known != ID_NONE)
        return known;
    AUTO(memory) char *copy = strdup(run_text(&draft->run, id));
    int64_t index =
        copy ? add_function(draft, (struct function){.binary = binary}, copy, binary != ID_NONE)
             : -ENOMEM;
    return index < 0 ? index
                     : id_map_set(&draft->named_functions, id_pair(binary, id), (uint32_t)index) ?: index;
}

int64_t draft_function_worded(struct draft *draft, uint32_t name) {
    uint32_t *known = id_map_at(&draft->named_functions, id_pair(ID_NONE, name));
    if (!known || *known != ID_NONE)
        return known ? (int64_t)*known : -ENOMEM;
    if (draft->run.functions.count == MAX_FUNCTIONS)
        return too_many(draft, MAX_FUNCTIONS, "functions");
    *known = (uint32_t)draft->run.functions.count;
    return vector_add(&draft->run.functions, name, name, .binary = ID_NONE) ?: (int64_t)*known;
}

int64_t draft_function_apart(struct draft *draft, const char *name) {
    return add_function(draft, (struct function){.binary = ID_NONE}, name, false);
}

int64_t draft_function_unknown(struct draft *draft, uint32_t binary) {
    const char *name = binary == ID_NONE ? "unknown" : draft->binaries.items[binary]->message.name;
    char text[MAX_FILE_NAME_BYTES + 3];
    snprintf(text, sizeof(text), "%s%s%s", *name == '[' ? "" : "[", name, *name == '[' ? "" : "]");
    return draft_function_named(draft, binary, span_of_text(text));
}
