/* The files that a recording's processes had mapped. Each gets its binary when a sample first hits
 * it. */
#pragma once

#include "libs/symbols/unwinder.h"
#include "services/trace/sources/address_space.h"
#include "services/trace/sources/source.h"

#define KERNEL_NAME "[kernel.kallsyms]"

/* Set `source`, and leave the rest zero. AUTO(modules) releases them. */
struct modules {
    struct source *source;
    /* Private. */
    VECTOR(struct module {
        const char *path;
        struct build_id build_id;
        uint64_t inode;
        bool is_resolved;
        uint32_t binary;
        struct id_map functions; /* by offset in the file */
        bool has_asked_for_code;
        struct mapping code;
        struct unwinder *unwinder;
    })
    all;
    struct string_table keys;
    struct id_map indexes;
};
void modules_cleanup(struct modules *modules);

/* For the kernel, a region's `file_offset` counts from _text. */
int64_t modules_add(struct modules *modules, const struct binary_request *wanted);

/* The draft's function at an address. `region` may be NULL. */
int64_t modules_function(struct modules *modules, const struct region *region, uint64_t address);

/* Moves from an address in the region to its caller. Returns an unwind_result, or an errno. */
int modules_unwind(struct modules *modules, const struct region *region, uint64_t address,
                   struct unwind_state *state);

/* Names those that samples hit, and that have no symbols. */
void modules_warn(const struct modules *modules);
