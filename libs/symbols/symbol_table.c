#include "libs/symbols/symbol_table.h"

#include <ctype.h>

#include "libs/base/cleanup.h"
#include "libs/base/id_map.h"

enum {
    STUB_BYTES = 16,
    LAST_KERNEL_SYMBOL_BYTES = 4096,
};

static const char *name_of(const struct elf_file *file, const struct elf_section *table,
                           const GElf_Sym *symbol) {
    return elf_strptr(file->elf, table->header.sh_link, symbol->st_name) ?: "";
}

static int add_symbols(struct symbol_table *table, const struct elf_file *file,
                       const struct elf_section *section) {
    Elf_Data *data = elf_getdata(section->handle, NULL);
    GElf_Sym symbol;
    int r = 0;
    for (int i = 0; r == 0 && gelf_getsym(data, i, &symbol); i++) {
        int type = GELF_ST_TYPE(symbol.st_info);
        int binding = GELF_ST_BIND(symbol.st_info);
        const char *name = name_of(file, section, &symbol);
        GElf_Shdr home;
        if (strcmp(name, "_text") == 0)
            table->kernel_text = symbol.st_value;
        /* Labels in assembly have no type. Those that start with $ mark code and data on Arm. */
        if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) || !*name ||
            *name == '$' || !gelf_getshdr(elf_getscn(file->elf, symbol.st_shndx), &home) ||
            !(home.sh_flags & SHF_EXECINSTR) || symbol.st_value - home.sh_addr >= home.sh_size)
            continue;
        r = vector_add(&table->symbols, symbol.st_value,
                       symbol.st_size ?: home.sh_addr + home.sh_size - symbol.st_value,
                       {name, strcspn(name, "@")},
                       binding == STB_WEAK ? 0 : 1 + (binding == STB_GLOBAL),
                       .has_size = symbol.st_size > 0);
    }
    return r;
}

/* Each stub jumps through a slot, which a relocation gives a name. */
static int add_stubs(struct symbol_table *table, const struct elf_file *file, const char *name) {
    struct elf_section stubs = elf_file_section(file, name);
    struct elf_section names = elf_file_section(file, ".dynsym");
    Elf_Data *relocations = elf_getdata(elf_file_section(file, ".rela.plt").handle, NULL);
    AUTO(id_map) struct id_map symbols_by_slot = {0};
    GElf_Rela relocation;
    int r = 0;
    for (int i = 0; r == 0 && gelf_getrela(relocations, i, &relocation); i++)
        r = id_map_set(&symbols_by_slot, relocation.r_offset, GELF_R_SYM(relocation.r_info));
    for (size_t at = 0; r == 0 && at + STUB_BYTES <= stubs.bytes.size; at += STUB_BYTES) {
        const char *stub = (const char *)stubs.bytes.data + at;
        const char *jump = memmem(stub, STUB_BYTES - 4, "\xff\x25", 2);
        if (!jump)
            continue;
        struct cursor in = cursor_at(stubs.bytes, at + (size_t)(jump - stub) + 2);
        uint64_t distance = (uint64_t)(int32_t)cursor_fixed(&in, 4);
        uint64_t slot = stubs.header.sh_addr + stubs.bytes.size - in.rest.size + distance;
        uint32_t index = id_map_find(&symbols_by_slot, slot);
        GElf_Sym symbol;
        if (index && gelf_getsym(elf_getdata(names.handle, NULL), (int)index, &symbol))
            r = vector_add(&table->symbols, stubs.header.sh_addr + at, STUB_BYTES,
                           span_of_text(name_of(file, &names, &symbol)), 0, true, true);
    }
    return r;
}

int symbol_table_add_elf(struct symbol_table *table, const struct elf_file *file) {
    int r = 0;
    for (struct elf_section section = {0}; r == 0 && elf_file_next(file, &section);)
        if (section.header.sh_type == SHT_SYMTAB || section.header.sh_type == SHT_DYNSYM)
            r = add_symbols(table, file, &section);
    if (r < 0 || file->header.e_machine != EM_X86_64)
        return r;
    return add_stubs(table, file, ".plt") ?: add_stubs(table, file, ".plt.sec");
}

static struct span take_until(struct cursor *in, char stop) {
    const char *end = memchr(in->rest.data, stop, in->rest.size);
    struct span text = cursor_take(in, end ? (size_t)(end - (char *)in->rest.data) : in->rest.size);
    cursor_take(in, end != NULL);
    return text;
}

int symbol_table_add_kernel(struct symbol_table *table, struct span text, struct error *err) {
    int r = 0;
    for (struct cursor in = cursor_over(text); r == 0 && in.rest.size > 0;) {
        struct cursor line = cursor_over(take_until(&in, '\n'));
        struct span digits = take_until(&line, ' ');
        struct span type = take_until(&line, ' ');
        char copy[17] = "";
        memcpy(copy, digits.data, digits.size < sizeof(copy) ? digits.size : 0);
        char *end;
        uint64_t address = strtoull(copy, &end, 16);
        if (end == copy || *end || type.size != 1 || line.rest.size == 0)
            return error_set(err, -EINVAL, "neither an ELF file nor a kernel's list of symbols");
        char letter = *(const char *)type.data;
        if (span_equal(line.rest, span_of_text("_text")))
            table->kernel_text = address;
        if (letter && strchr("tTwW", letter) && !span_contains(line.rest, "\t"))
            r = vector_add(&table->symbols, address, UINT32_MAX, line.rest,
                           .rank = toupper(letter) == 'W' ? 0 : 1 + (letter == 'T'));
    }
    if (r == 0 && table->kernel_text == 0)
        return error_set(err, -EINVAL, "neither an ELF file nor a kernel's symbols with addresses");
    return r;
}

static size_t underscore_count(struct span name) {
    size_t count = 0;
    while (count < name.size && ((const char *)name.data)[count] == '_')
        count++;
    return count;
}

static int compare_symbols(const void *left, const void *right) {
    const struct table_symbol *a = left;
    const struct table_symbol *b = right;
    return COMPARE(a->address, b->address)     ?: COMPARE(b->has_size, a->has_size)
           ?: COMPARE(b->rank, a->rank)
           ?: COMPARE(underscore_count(a->name), underscore_count(b->name))
           ?: COMPARE(b->name.size, a->name.size)
           ?: memcmp(a->name.data, b->name.data, a->name.size);
}

void symbol_table_finish(struct symbol_table *table) {
    vector_sort(&table->symbols, compare_symbols);
    struct table_symbol *kept = NULL;
    VECTOR_EACH (symbol, &table->symbols) {
        bool is_inside = kept && symbol->address - kept->address < kept->size;
        if (is_inside &&
            (symbol->address == kept->address || (kept->has_size && !symbol->has_size)))
            continue;
        if (is_inside && !kept->has_size)
            kept->size = symbol->address - kept->address;
        kept = kept ? kept + 1 : table->symbols.items;
        *kept = *symbol;
    }
    table->symbols.count = kept ? (size_t)(kept - table->symbols.items) + 1 : 0;
    if (kept && kept->size == UINT32_MAX)
        kept->size = LAST_KERNEL_SYMBOL_BYTES;
}

void symbol_table_cleanup(struct symbol_table *table) {
    vector_cleanup(&table->symbols);
}
