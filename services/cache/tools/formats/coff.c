/* A header, a table of sections, and after the symbols a table of long names. */
#include <errno.h>
#include <stdlib.h>

#include "libs/base/text.h"
#include "services/cache/tools/formats/section.h"

enum {
    NAME_BYTES = 8,
    SYMBOL_BYTES = 18,
    BIG_SYMBOL_BYTES = 20,

    CODEVIEW_VERSION = 4,
    CODEVIEW_SYMBOLS = 0xf1,
    CODEVIEW_OBJECT_NAME = 0x1101,
    CODEVIEW_COMPILER = 0x113c,
};

struct header {
    uint64_t machine;
    uint64_t time;
    uint64_t section_count;
    uint64_t names_offset;
};

/* The format has no other magic number. */
static bool is_machine(uint64_t machine) {
    enum {
        X86 = 0x14c,
        X86_64 = 0x8664,
        THUMB = 0x1c4,
        ARM64 = 0xaa64,
        ARM64_EC = 0xa641
    };
    return machine == X86 || machine == X86_64 || machine == THUMB || machine == ARM64 ||
           machine == ARM64_EC;
}

static uint64_t read_end_of_symbols(struct cursor *in, uint64_t symbol_bytes) {
    uint64_t offset = cursor_fixed(in, 4);
    return offset + cursor_fixed(in, 4) * symbol_bytes;
}

/* After its first four bytes. Other files start like it, such as MSVC's intermediate code. */
static struct header read_big_header(struct cursor *in) {
    static const char id[] = "\xc7\xa1\xba\xd1\xee\xba\xa9\x4b\xaf\x20\xfa\xf6\x6a\xa4\xdc\xb8";
    struct header header;
    cursor_take(in, 2); /* the version */
    header.machine = cursor_fixed(in, 2);
    header.time = cursor_fixed(in, 4);
    bool has_id = span_equal(cursor_take(in, strlen(id)), span_of_text(id));
    cursor_take(in, 16); /* unused */
    header.section_count = cursor_fixed(in, 4);
    header.names_offset = read_end_of_symbols(in, BIG_SYMBOL_BYTES);
    in->failed |= !has_id;
    return header;
}

static struct header read_header(struct cursor *in) {
    struct header header;
    header.machine = cursor_fixed(in, 2);
    header.section_count = cursor_fixed(in, 2);
    if (header.machine == 0 && header.section_count == UINT16_MAX)
        return read_big_header(in);
    header.time = cursor_fixed(in, 4);
    header.names_offset = read_end_of_symbols(in, SYMBOL_BYTES);
    uint64_t program_header_bytes = cursor_fixed(in, 2);
    cursor_take(in, 2); /* flags */
    in->failed |= program_header_bytes != 0;
    return header;
}

/* CodeView turns the slashes of paths around, and hashes names that hold them. But even without
 * debug information, clang notes its own version and the object's name in that form. */
static bool only_names_compiler(struct span codeview) {
    struct cursor in = cursor_over(codeview);
    uint64_t version = cursor_fixed(&in, 4);
    uint64_t part = cursor_fixed(&in, 4);
    if (version != CODEVIEW_VERSION || part != CODEVIEW_SYMBOLS)
        return false;
    struct cursor symbols = cursor_over(cursor_take(&in, cursor_fixed(&in, 4)));
    while (symbols.rest.size > 0) {
        struct cursor symbol = cursor_over(cursor_take(&symbols, cursor_fixed(&symbols, 2)));
        uint64_t kind = cursor_fixed(&symbol, 2);
        cursor_take(&symbol, 4); /* a signature, or flags */
        bool is_plain_name = kind == CODEVIEW_OBJECT_NAME && *cursor_text(&symbol) != '\\';
        if (symbol.failed || (!is_plain_name && kind != CODEVIEW_COMPILER))
            return false;
    }
    return cursor_is_done(&in);
}

/* A long name is given as a slash and its offset. */
static void read_name(struct span names, struct cursor *in, struct section *section) {
    section_set_name(section, cursor_take(in, NAME_BYTES));
    if (section->name[0] != '/')
        return;
    char *end;
    struct cursor name = cursor_at(names, strtoull(section->name + 1, &end, 10));
    name.failed |= *end != '\0';
    section_set_name(section, span_of_text(cursor_text(&name)));
    in->failed |= name.failed;
}

static struct section read_section(struct span file, struct span names, struct cursor *in) {
    struct section section = {0};
    read_name(names, in, &section);
    cursor_take(in, 8); /* its place in memory */
    uint64_t size = cursor_fixed(in, 4);
    uint64_t offset = cursor_fixed(in, 4);
    cursor_take(in, 16); /* relocations, lines and flags */
    section.bytes = object_part(file, offset, offset ? size : 0, in);
    const char *codeview_kind = text_after(section.name, ".debug$");
    section.is_encoded =
        codeview_kind && !(strcmp(codeview_kind, "S") == 0 && only_names_compiler(section.bytes));
    return section;
}

int coff_has_section(struct span file, section_test *test, const void *context) {
    struct cursor in = cursor_over(file);
    struct header header = read_header(&in);
    if (!is_machine(header.machine) || header.time != 0)
        return -ENOEXEC;
    /* The table of names starts with its own size. */
    struct cursor table = cursor_at(file, header.names_offset);
    struct span names = object_part(file, header.names_offset, cursor_fixed(&table, 4), &in);
    in.failed |= table.failed;
    for (uint64_t i = 0; i < header.section_count && !in.failed; i++) {
        struct section section = read_section(file, names, &in);
        if (!in.failed && test(context, &section))
            return 1;
    }
    return in.failed ? -ENOEXEC : 0;
}
