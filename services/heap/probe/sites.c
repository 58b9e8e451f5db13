#include "services/heap/probe/sites.h"

#include <Zydis/Zydis.h>

#include "libs/base/id_map.h"
#include "libs/base/text.h"
#include "libs/heap_ledger/allocators.h"
#include "libs/heap_ledger/session.h"
#include "libs/symbols/symbol_table.h"

enum {
    MAX_INSTRUCTIONS = 8192,
};

static const struct function {
    const char *name;
    uint8_t kind;
    uint8_t size_argument;
    uint8_t count_argument;
} functions[] = {
    {"malloc", SITE_MALLOC, 0, NO_ARGUMENT},
    {"mallocx", SITE_MALLOC, 0, NO_ARGUMENT},
    {"malloc_aligned", SITE_MALLOC, 0, NO_ARGUMENT},
    {"zalloc_aligned", SITE_MALLOC, 0, NO_ARGUMENT},
    {"valloc", SITE_MALLOC, 0, NO_ARGUMENT},
    {"pvalloc", SITE_MALLOC, 0, NO_ARGUMENT},
    {"calloc", SITE_MALLOC, 0, 1},
    {"aligned_alloc", SITE_MALLOC, 1, NO_ARGUMENT},
    {"memalign", SITE_MALLOC, 1, NO_ARGUMENT},
    {"posix_memalign", SITE_POSIX_MEMALIGN, 2, NO_ARGUMENT},
    {"realloc", SITE_REALLOC, 1, NO_ARGUMENT},
    {"rallocx", SITE_REALLOC, 1, NO_ARGUMENT},
    {"realloc_aligned", SITE_REALLOC, 1, NO_ARGUMENT},
    {"free", SITE_FREE, 0, NO_ARGUMENT},
    {"free_sized", SITE_FREE, 0, NO_ARGUMENT},
    {"free_aligned_sized", SITE_FREE, 0, NO_ARGUMENT},
    {"dallocx", SITE_FREE, 0, NO_ARGUMENT},
    {"sdallocx", SITE_FREE, 0, NO_ARGUMENT},
    {"mmap", SITE_MMAP, 1, NO_ARGUMENT},
    {"mremap", SITE_MREMAP, 2, NO_ARGUMENT},
    {"munmap", SITE_MUNMAP, 1, NO_ARGUMENT},
};

/* Those of placement, and a program's own overloads, are none of these. */
static const char *const new_endings[] = {"", "RKSt9nothrow_t", "St11align_val_t",
                                          "St11align_val_tRKSt9nothrow_t", NULL};
static const char *const delete_endings[] = {"",
                                             "m",
                                             "RKSt9nothrow_t",
                                             "St11align_val_t",
                                             "mSt11align_val_t",
                                             "St11align_val_tRKSt9nothrow_t",
                                             NULL};

static const struct function *classify(struct span symbol) {
    static const struct function new = {"", SITE_NEW, 0, NO_ARGUMENT},
                                 delete = {"", SITE_FREE, 0, NO_ARGUMENT};
    char name[48] = "";
    if (symbol.size >= sizeof(name))
        return NULL;
    memcpy(name, symbol.data, symbol.size);
    const char *rest;
    if ((rest = text_after(name, "_Znwm") ?: text_after(name, "_Znam")))
        return text_matches_any(rest, new_endings) ? &new : NULL;
    if ((rest = text_after(name, "_ZdlPv") ?: text_after(name, "_ZdaPv")))
        return text_matches_any(rest, delete_endings) ? &delete : NULL;
    rest = allocator_skip_prefix(name);
    for (size_t i = 0; i < ARRAY_SIZE(functions); i++)
        if (strcmp(rest, functions[i].name) == 0)
            return &functions[i];
    return NULL;
}

/* --- Returns. */

struct search {
    const struct elf_file *file;
    struct unwinder *unwinder;
    site_list *sites;
    struct symbol_table table;
    struct id_map starts; /* of functions: 1 for those that are probed, else 0 */
    struct id_map stubs;  /* their places in the table */
    struct id_map seen;
    VECTOR(uint64_t) pending;
};

static void search_cleanup(struct search *search) {
    symbol_table_cleanup(&search->table);
    id_map_cleanup(&search->starts);
    id_map_cleanup(&search->stubs);
    id_map_cleanup(&search->seen);
    vector_cleanup(&search->pending);
}

/* Returns 0 if the address is no code. */
static uint64_t offset_of(const struct elf_file *file, uint64_t address) {
    GElf_Phdr segment;
    for (size_t i = 0; elf_file_next_segment(file, &i, &segment);)
        if (address - segment.p_vaddr < segment.p_filesz &&
            address - segment.p_vaddr + segment.p_offset < file->bytes.size)
            return address - segment.p_vaddr + segment.p_offset;
    return 0;
}

static int add_site(struct search *search, uint64_t address, const struct function *function,
                    uint8_t kind) {
    union cookie cookie = {0};
    cookie.kind = kind;
    cookie.size_argument = function ? function->size_argument : 0;
    cookie.count_argument = function ? function->count_argument : 0;
    return vector_add(search->sites, offset_of(search->file, address), cookie);
}

/* A library calls its own exported functions through stubs. */
static uint64_t pass_stub(const struct search *search, uint64_t address) {
    uint32_t stub = id_map_find(&search->stubs, address);
    for (size_t i = 0; stub != ID_NONE && i < search->table.symbols.count; i++) {
        const struct table_symbol *symbol = &search->table.symbols.items[i];
        if (!symbol->is_stub && span_equal(symbol->name, search->table.symbols.items[stub].name))
            return symbol->address;
    }
    return address;
}

/* Adds where control goes from one instruction, or a site if it returns. */
static int follow(struct search *search, uint64_t address) {
    ZydisDecoder decoder;
    ZydisDecodedInstruction instruction;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    uint64_t offset = offset_of(search->file, address);
    struct span code = cursor_at(search->file->bytes, offset).rest;
    if (!offset || !unwinder_covers(search->unwinder, address) ||
        !ZYAN_SUCCESS(
            ZydisDecoderDecodeInstruction(&decoder, NULL, code.data, code.size, &instruction)))
        return 0;
    uint64_t next = address + instruction.length;
    ZydisInstructionCategory category = instruction.meta.category;
    if (category == ZYDIS_CATEGORY_RET)
        return add_site(search, address, NULL, SITE_RET);
    bool jumps = category == ZYDIS_CATEGORY_COND_BR || category == ZYDIS_CATEGORY_UNCOND_BR;
    uint64_t target = pass_stub(search, next + (uint64_t)instruction.raw.imm[0].value.s);
    /* A function that is probed too takes the call over. */
    int r = jumps && instruction.raw.imm[0].is_relative && id_map_find(&search->starts, target) != 1
                ? vector_push(&search->pending, target)
                : 0;
    /* What follows a call that never returns is padding, or another function. */
    bool goes_on = category != ZYDIS_CATEGORY_UNCOND_BR && category != ZYDIS_CATEGORY_INTERRUPT &&
                   instruction.mnemonic != ZYDIS_MNEMONIC_UD2 &&
                   id_map_find(&search->starts, next) == ID_NONE;
    return r ?: goes_on ? vector_push(&search->pending, next) : 0;
}

/* It follows jumps into other functions too, whose returns are then this one's. */
static int add_returns(struct search *search, uint64_t entry) {
    int r = vector_push(&search->pending, entry);
    for (size_t count = 0; r == 0 && search->pending.count > 0 && count < MAX_INSTRUCTIONS;
         count++) {
        uint64_t address = search->pending.items[--search->pending.count];
        if (id_map_find(&search->seen, address) == ID_NONE)
            r = id_map_set(&search->seen, address, 1) ?: follow(search, address);
    }
    search->pending.count = 0;
    return r;
}

/* --- Entries. */

struct entry {
    uint64_t address;
    const struct function *function;
};

/* Of the names of one address, that of an operator comes first: it may throw. */
static int compare_entries(const void *left, const void *right) {
    const struct entry *a = left, *b = right;
    return COMPARE(a->address, b->address) ?: COMPARE(a->function->kind, b->function->kind);
}

static int compare_sites(const void *left, const void *right) {
    const struct site *a = left, *b = right;
    return COMPARE(a->cookie.kind, b->cookie.kind) ?: COMPARE(a->offset, b->offset);
}

int sites_find(const struct elf_file *file, struct unwinder *unwinder, site_list *sites) {
    AUTO(search) struct search search = {file, unwinder, .sites = sites};
    AUTO(vector) VECTOR(struct entry) entries = {0};
    bool has_allocator = false;
    int r = symbol_table_add_elf(&search.table, file);
    VECTOR_EACH (symbol, &search.table.symbols) {
        if (!symbol->is_stub && span_equal(symbol->name, span_of_text(HEAP_SANITIZER_SYMBOL)))
            return -EPERM;
        const struct function *function = symbol->is_stub ? NULL : classify(symbol->name);
        if (r == 0 && function && offset_of(file, symbol->address)) {
            has_allocator |= function->kind == SITE_MALLOC;
            r = vector_add(&entries, symbol->address, function);
        }
    }
    /* A C++ library's operators call malloc, and the loader's mmap is for files. */
    if (r < 0 || !has_allocator)
        return r;
    for (uint32_t i = 0; i < search.table.symbols.count && r == 0; i++) {
        const struct table_symbol *symbol = &search.table.symbols.items[i];
        if (symbol->has_size)
            r = id_map_set(symbol->is_stub ? &search.stubs : &search.starts, symbol->address,
                           symbol->is_stub ? i : 0);
    }
    VECTOR_EACH (entry, &entries)
        r = r ?: id_map_set(&search.starts, entry->address, 1);
    vector_sort(&entries, compare_entries);
    for (size_t i = 0; i < entries.count && r == 0; i++) {
        const struct entry *entry = &entries.items[i];
        uint8_t kind = entry->function->kind;
        if (i == 0 || entry[-1].address != entry->address)
            r = add_site(&search, entry->address, entry->function, kind)
                    ?: kind >= SITE_MALLOC ? add_site(&search, entry->address, NULL, SITE_RETURN)
                   : kind >= SITE_NEW      ? add_returns(&search, entry->address)
                                           : 0;
    }
    vector_sort(sites, compare_sites);
    return r;
}
