#include "services/trace/probe/functions.h"

#include <fnmatch.h>

#include "libs/base/cleanup.h"
#include "libs/base/string_table.h"
#include "libs/base/text.h"
#include "libs/symbols/debug_files.h"
#include "libs/symbols/demangle.h"
#include "libs/symbols/function_path.h"

/* The code around a program. Some of it is entered without a return address, and unwinders know the
 * trampolines of signals by their bytes. */
static const char *const startup_names[] = {
    "_start",
    "_init",
    "_fini",
    "_dl_relocate_static_pie",
    "_dl_start_user",
    "_dl_runtime_*",
    "__restore",
    "__restore_rt",
    "__start_context",
    "frame_dummy",
    "register_tm_clones",
    "deregister_tm_clones",
    "__do_global_dtors_aux",
    "__do_global_ctors_aux",
    NULL,
};

/* Unlike a symbol_table, this keeps aliases and source files, and leaves out labels without a type,
 * which may be data. */
struct symbols {
    struct string_table names;
    VECTOR(struct symbol {
        struct function function;
        uint32_t name; /* of a cold part, that of its function */
        uint32_t file; /* counts the source files, whose local names may be alike */
        bool is_cold;
        bool is_indirect; /* it stands for the code that chooses a version of the function */
    })
    list;
};

static void symbols_cleanup(struct symbols *symbols) {
    string_table_cleanup(&symbols->names);
    vector_cleanup(&symbols->list);
}

/* The length of NAME in NAME.cold or NAME.cold.1, or 0. */
static size_t owner_length(const char *name) {
    const char *suffix = strstr(name, ".cold");
    if (!suffix)
        return 0;
    const char *rest = suffix + strlen(".cold");
    return rest[strspn(rest, ".0123456789")] ? 0 : (size_t)(suffix - name);
}

static int add_table(struct symbols *symbols, const struct elf_file *file, const char *table) {
    struct elf_section section = elf_file_section(file, table);
    Elf_Data *data = elf_getdata(section.handle, NULL);
    uint32_t file_count = 0;
    GElf_Sym symbol;
    int r = 0;
    for (int i = 0; r == 0 && gelf_getsym(data, i, &symbol); i++) {
        int type = GELF_ST_TYPE(symbol.st_info);
        const char *name = elf_strptr(file->elf, section.header.sh_link, symbol.st_name) ?: "";
        GElf_Shdr home;
        file_count += type == STT_FILE;
        if ((type != STT_FUNC && type != STT_GNU_IFUNC) || text_matches_any(name, startup_names) ||
            !gelf_getshdr(elf_getscn(file->elf, symbol.st_shndx), &home) ||
            !(home.sh_flags & SHF_EXECINSTR))
            continue;
        size_t length = owner_length(name);
        struct span text = {name, length ?: strcspn(name, "@")};
        r = vector_add(&symbols->list, {.body = {symbol.st_value, symbol.st_size}},
                       string_table_add(&symbols->names, text), file_count, length > 0,
                       type == STT_GNU_IFUNC);
    }
    return symbols->names.bytes.failed ? -ENOMEM : r;
}

/* The separate debug file comes first, and the files after it have no symbols of interest. */
static int add_debug_file(void *context, const char *path, struct error *err) {
    AUTO(mapping) struct mapping mapping = {0};
    AUTO(elf_file) struct elf_file file = {0};
    return mapping_of_path(path, &mapping)
               ?: elf_file_open(mapping.bytes, &file, err)
                      ?: add_table(context, &file, ".symtab") ?: -ECANCELED;
}

static int read_symbols(struct symbols *symbols, const struct binary *binary) {
    int r = add_table(symbols, &binary->file, ".symtab");
    struct debug_search search = {binary->debug_dirs->items, binary->debug_dirs->count,
                                  add_debug_file, symbols};
    if (r == 0 && symbols->list.count == 0 &&
        debug_files_find(binary->path, &binary->file, &search, NULL) == -ENOMEM)
        return -ENOMEM;
    return r < 0 || symbols->list.count > 0 ? r : add_table(symbols, &binary->file, ".dynsym");
}

/* A cold part belongs to the function of its name in its own source file, or else to the global
 * one, which comes after all local ones. */
static int join_cold_parts(struct symbols *symbols) {
    AUTO(id_map) struct id_map owners = {0};
    VECTOR_EACH (symbol, &symbols->list) {
        uint32_t index = (uint32_t)(symbol - symbols->list.items);
        if (!symbol->is_cold && (id_map_set(&owners, id_pair(symbol->name, symbol->file), index) ||
                                 id_map_set(&owners, id_pair(symbol->name, ID_NONE), index)))
            return -ENOMEM;
    }
    VECTOR_EACH (symbol, &symbols->list) {
        uint32_t owner = id_map_find(&owners, id_pair(symbol->name, symbol->file));
        if (owner == ID_NONE)
            owner = id_map_find(&owners, id_pair(symbol->name, ID_NONE));
        if (symbol->is_cold && owner != ID_NONE)
            symbols->list.items[owner].function.cold = symbol->function.body;
    }
    return 0;
}

static bool glob_matches(const char *glob, const char *name) {
    /* As written, too, since C++ and Rust have brackets in their names. */
    return strcmp(glob, name) == 0 || fnmatch(glob, name, 0) == 0;
}

/* Returns 1 if a glob matches, and marks those that do. */
static int match(const char *name, const struct flag_list *globs, bool *have_matched) {
    if (globs->count == 0)
        return 1;
    AUTO(buffer) struct buffer demangled = {0};
    AUTO(buffer) struct buffer path = {0};
    demangle(name, &demangled);
    if (!demangled.failed)
        function_path((const char *)demangled.data, &path);
    if (demangled.failed || path.failed)
        return -ENOMEM;
    bool is_match = false;
    for (size_t i = 0; i < globs->count; i++)
        if (glob_matches(globs->items[i], name) ||
            glob_matches(globs->items[i], (const char *)demangled.data) ||
            glob_matches(globs->items[i], (const char *)path.data))
            is_match = have_matched[i] = true;
    return is_match;
}

/* Of aliases, the one that tells the most comes first. */
static int compare_symbols(const void *left, const void *right) {
    const struct function *a = &((const struct symbol *)left)->function;
    const struct function *b = &((const struct symbol *)right)->function;
    return COMPARE(a->body.address, b->body.address)
               ?: COMPARE(b->cold.size, a->cold.size) ?: COMPARE(b->body.size, a->body.size);
}

static int choose(struct symbols *symbols, uint64_t entry_point, const struct flag_list *globs,
                  bool *have_matched, function_list *ret) {
    vector_sort(&symbols->list, compare_symbols);
    const struct function *first = NULL;
    VECTOR_EACH (symbol, &symbols->list) {
        uint64_t address = symbol->function.body.address;
        if (symbol->is_cold || symbol->is_indirect || address == entry_point)
            continue;
        if (!first || first->body.address != address)
            first = &symbol->function;
        int r = match(string_table_text(&symbols->names, symbol->name), globs, have_matched);
        if (r > 0 && (ret->count == 0 || vector_last(ret)->body.address != address))
            r = vector_push(ret, *first);
        if (r < 0)
            return r;
    }
    return 0;
}

static int refuse_glob(const struct symbols *symbols, const struct binary *binary, const char *glob,
                       struct error *err) {
    VECTOR_EACH (symbol, &symbols->list) {
        const char *name = string_table_text(&symbols->names, symbol->name);
        if (symbol->is_indirect &&
            match(name, &(struct flag_list){.items = &glob, .count = 1}, &(bool){false}) > 0)
            return error_set(err, -ENOENT,
                             "%s of %s is an indirect function, which only chooses among versions "
                             "of itself; name those, as `nm -C` lists them",
                             name, binary->path);
    }
    return error_set(err, -ENOENT,
                     "no function of %s matches \"%s\"; `nm -C` lists them, and one that was "
                     "inlined everywhere is gone",
                     binary->path, glob);
}

int functions_find(const struct binary *binary, const struct flag_list *globs, function_list *ret,
                   struct error *err) {
    AUTO(symbols) struct symbols symbols = {0};
    AUTO(memory) bool *have_matched = calloc(globs->count + 1, sizeof(*have_matched));
    if (!have_matched)
        return -ENOMEM;
    /* Some linkers make a library's first function its entry point. */
    bool is_program =
        binary->file.header.e_type == ET_EXEC || elf_file_section(&binary->file, ".interp").handle;
    uint64_t entry_point = is_program ? binary->file.header.e_entry : 0;
    int r = read_symbols(&symbols, binary)
                ?: join_cold_parts(&symbols)
                       ?: choose(&symbols, entry_point, globs, have_matched, ret);
    if (r < 0)
        return r;
    if (symbols.list.count == 0)
        return error_set(err, -ENOENT,
                         "%s has no symbols of functions; use a build that is not stripped, or "
                         "install its debug file",
                         binary->path);
    for (size_t i = 0; i < globs->count; i++)
        if (!have_matched[i])
            return refuse_glob(&symbols, binary, globs->items[i], err);
    return 0;
}
