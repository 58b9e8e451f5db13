/* A run that is being imported: what the readers of all formats add to. finish.h completes it.
 *
 * Functions that give an index return a negative errno instead when out of memory or past a limit,
 * and have then described that in the draft's `err`. */
#pragma once

#include "libs/base/arena.h"
#include "libs/base/mapping.h"
#include "libs/symbols/index.h"
#include "services/trace/run/messages.h"
#include "services/trace/run/samples.h"
#include "services/trace/run/spool.h"
#include "services/trace/run/sums.h"

enum {
    MAX_FUNCTIONS = 1 << 22,
    MAX_THREADS = 1 << 20,
    MAX_BINARIES = 4096,
    MAX_SOURCES = 4096,
    MAX_RUN_LABELS = 64,
    MAX_RUN_LABEL_BYTES = 1024,
    MAX_NAME_BYTES = 65536,
    MAX_FILE_NAME_BYTES = 255,
};

/* A binary that the service has. It lasts as long as the draft. */
struct found_binary {
    const char *name;
    const char *sha256;
    const char *build_id;
    const struct symbol_index *index;
    void *handle;
};

struct binary_request {
    const char *path;
    const char *build_id; /* or "" */
    uint64_t inode;       /* or 0 */
};

/* What an import needs of the service around it. Each function may be NULL. */
struct import_host {
    void *context;
    /* Leaves `ret` as it is if there is none. */
    int (*find_binary)(void *context, const struct binary_request *wanted, struct found_binary *ret,
                       struct error *err);
    int (*read_code)(void *context, void *handle, struct mapping *ret, struct error *err);
    /* Tells how far the work is. An error ends the import. */
    int (*report)(void *context, const char *stage, uint64_t done, uint64_t total,
                  struct error *err);
    const char *spool_dir;
    uint64_t max_events;
    uint64_t max_file_bytes; /* without compression */
};

struct draft_binary {
    TRACE(Binary) message;
    const struct symbol_index *index; /* NULL if only its name is known */
    void *handle;
    bool is_given; /* by the user */
    bool is_used;
    struct id_map functions; /* by address */
};

/* AUTO(draft) releases one. */
struct draft {
    struct import_host host;
    struct error *err;
    struct run run;
    TRACE(Run) summary;
    struct spool spool;
    struct samples samples;
    struct sums sums;
    VECTOR(struct draft_binary *) binaries;
    struct arena arena;

    /* Private. */
    VECTOR(TRACE(Source) *) sources;
    VECTOR(char *) warnings;
    struct id_map named_functions;
    struct id_map small_ids; /* of the current source's processes and threads */
    struct id_map threads;
    struct buffer text;
};

int draft_start(struct draft *draft, const struct import_host *host, struct error *err);
void draft_cleanup(struct draft *draft);

/* A copy that is valid UTF-8, and lasts as long as the draft. */
char *draft_copy(struct draft *draft, struct span text);
int draft_report(struct draft *draft, const char *stage, uint64_t done, uint64_t total);
/* An empty file with no name. */
int draft_scratch_file(struct draft *draft);

int draft_add_label(struct draft *draft, const char *key, const char *value);

/* Threads of different sources are different threads. */
int draft_begin_source(struct draft *draft, const char *name);
/* Takes the current one off the run's list again. */
void draft_forget_source(struct draft *draft);
static inline TRACE(Source) *draft_source(const struct draft *draft) {
    return *vector_last(&draft->sources);
}

/* The first is about the current source, whose name it adds. */
void draft_warn_of_source(struct draft *draft, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void draft_warn(struct draft *draft, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* One that it has already, by name and content, is not added again. */
int64_t draft_add_binary(struct draft *draft, const struct found_binary *found);

int64_t draft_thread(struct draft *draft, uint64_t process_id, uint64_t id,
                     uint64_t ticks_per_second);
/* An id for the `name` or `process_name` of one of the run's threads. */
uint32_t draft_string(struct draft *draft, struct span text);

/* The function that holds an address of a binary with an index. If that has no symbol there:
 * -ENOENT, or with `is_entry` a function named for the address. */
int64_t draft_function_at(struct draft *draft, uint32_t binary, uint64_t address, bool is_entry);
/* One that is known by its name alone, which may be mangled. `binary` may be ID_NONE. */
int64_t draft_function_named(struct draft *draft, uint32_t binary, struct span name);
/* One whose name is plain words, which `name` is the id of. */
int64_t draft_function_worded(struct draft *draft, uint32_t name);
/* One that is no other, whatever its name. */
int64_t draft_function_apart(struct draft *draft, const char *name);
/* Stands for all of a binary's code that has no name. */
int64_t draft_function_unknown(struct draft *draft, uint32_t binary);

static inline int draft_add_event(struct draft *draft, uint32_t thread, uint64_t ticks,
                                  uint32_t function, enum event_kind kind) {
    return spool_add(&draft->spool, thread, ticks, event_code(function, kind), draft->err);
}
