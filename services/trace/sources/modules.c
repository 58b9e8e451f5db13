#include "services/trace/sources/modules.h"

#include <inttypes.h>
#include <stdio.h>

#include "libs/base/text.h"

enum {
    MAX_NAMED_IN_WARNING = 8,
};

void modules_cleanup(struct modules *modules) {
    VECTOR_EACH (module, &modules->all) {
        id_map_cleanup(&module->functions);
        unwinder_free(module->unwinder);
        mapping_cleanup(&module->code);
    }
    vector_cleanup(&modules->all);
    string_table_cleanup(&modules->keys);
    id_map_cleanup(&modules->indexes);
}

int64_t modules_add(struct modules *modules, const struct binary_request *wanted) {
    AUTO(buffer) struct buffer key = {0};
    buffer_printf(&key, "%s %" PRIu64 " %s", wanted->build_id, wanted->inode, wanted->path);
    uint32_t *index =
        id_map_at(&modules->indexes, string_table_add(&modules->keys, buffer_span(&key)));
    if (!index || key.failed || modules->keys.bytes.failed)
        return -ENOMEM;
    if (*index != ID_NONE)
        return *index;
    struct module module = {arena_strdup(&modules->source->draft->arena, wanted->path),
                            .inode = wanted->inode};
    snprintf(module.build_id.text, sizeof(module.build_id.text), "%s", wanted->build_id);
    if (!module.path || vector_push(&modules->all, module) < 0)
        return -ENOMEM;
    return *index = (uint32_t)modules->all.count - 1;
}

static int resolve(struct modules *modules, struct module *module) {
    int64_t binary =
        module->is_resolved
            ? module->binary
            : source_find_binary(
                  modules->source,
                  &(struct binary_request){module->path, module->build_id.text, module->inode});
    module->binary = (uint32_t)binary;
    module->is_resolved = binary >= 0;
    return binary < 0 ? (int)binary : 0;
}

static const struct draft_binary *binary_of(const struct modules *modules,
                                            const struct module *module) {
    return modules->source->draft->binaries.items[module->binary];
}

/* Gives the address that the linker gave. Returns false if that is not known. */
static bool locate(const struct modules *modules, const struct module *module, uint64_t offset,
                   uint64_t *ret) {
    const struct symbol_index *index = binary_of(modules, module)->index;
    if (!index || strcmp(module->path, KERNEL_NAME) != 0)
        return index && symbol_index_locate(index, offset, ret);
    *ret = index->facts.kernel_text + offset;
    return true;
}

int64_t modules_function(struct modules *modules, const struct region *region, uint64_t address) {
    struct draft *draft = modules->source->draft;
    if (!region)
        return draft_function_unknown(draft, ID_NONE);
    struct module *module = &modules->all.items[region->module];
    uint64_t offset = address - region->start + region->file_offset;
    int64_t function = id_map_find(&module->functions, offset);
    if (function != ID_NONE)
        return function;
    if ((function = resolve(modules, module)) < 0)
        return function;
    function = locate(modules, module, offset, &address)
                   ? draft_function_at(draft, module->binary, address, false)
                   : -ENOENT;
    if (function == -ENOENT)
        function = draft_function_unknown(draft, module->binary);
    return function < 0 ? function : id_map_set(&module->functions, offset, (uint32_t)function) ?: function;
}

int modules_unwind(struct modules *modules, const struct region *region, uint64_t address,
                   struct unwind_state *state) {
    struct draft *draft = modules->source->draft;
    struct module *module = &modules->all.items[region->module];
    int r = resolve(modules, module);
    if (r < 0)
        return r;
    if (!locate(modules, module, address - region->start + region->file_offset, &address))
        return unwinder_step(NULL, 0, state);
    if (!MOVE_LEAVING(module->has_asked_for_code, true) && draft->host.read_code)
        r = draft->host.read_code(draft->host.context, binary_of(modules, module)->handle,
                                  &module->code, draft->err)
                ?: unwinder_new(module->code.bytes, &module->unwinder, draft->err);
    return r < 0 ? r : (int)unwinder_step(module->unwinder, address, state);
}

void modules_warn(const struct modules *modules) {
    AUTO(buffer) struct buffer names = {0};
    size_t count = 0;
    bool lacks_system_id = false;
    VECTOR_EACH (module, &modules->all) {
        if (!module->is_resolved || binary_of(modules, module)->index)
            continue;
        if (!*module->build_id.text &&
            (strcmp(module->path, KERNEL_NAME) == 0 || strcmp(module->path, "[vdso]") == 0))
            lacks_system_id = true;
        else if (count++ < MAX_NAMED_IN_WARNING)
            buffer_printf(&names, "%s%s", count > 1 ? ", " : "", path_basename(module->path));
    }
    if (lacks_system_id)
        draft_warn_of_source(modules->source->draft,
                             "the kernel's functions have no names, as the file does not say which "
                             "kernel ran; with -z or a pipe, give perf --buildid-mmap");
    if (count > MAX_NAMED_IN_WARNING)
        buffer_printf(&names, " and %zu more", count - MAX_NAMED_IN_WARNING);
    if (count > 0 && !names.failed)
        draft_warn_of_source(modules->source->draft,
                             "functions have no names where the binary was not found, or has "
                             "changed since (see --binary): %s",
                             (const char *)names.data);
}
