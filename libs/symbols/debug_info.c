#include "libs/symbols/debug_info.h"

#include <dwarf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <zlib.h>
#include <zstd.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"

#define MAX_SECTION_BYTES (UINT64_C(4) << 30)

enum {
    COMPRESS_ZSTD = 2,
    /* What zlib can reach. */
    MAX_RATIO = 1032,
};

/* A row is a plain section's name, a NUL, and a split one's: together a table of names. */
#define ROW(name) ".debug_" name "\0.debug_" name ".dwo"
static const char names[DEBUG_SECTION_COUNT + 1][48] = {
    "",          ROW("info"),   ROW("abbrev"),   ROW("str"),  ROW("str_offsets"), ROW("line_str"),
    ROW("addr"), ROW("ranges"), ROW("rnglists"), ROW("line"), ROW("cu_index"),
};

static const char *name_of(enum debug_section section, bool is_split) {
    const char *plain = names[section + 1];
    return is_split ? plain + strlen(plain) + 1 : plain;
}

static int unpack(struct debug_info *info, enum debug_section index,
                  const struct elf_section *section, struct error *err) {
    struct cursor in = cursor_over(section->bytes);
    size_t word = info->file->header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
    bool is_gnu = section->name[1] == 'z';
    uint32_t type = (uint32_t)cursor_fixed(&in, is_gnu ? 4 : word);
    uint64_t size = is_gnu ? __builtin_bswap64(cursor_fixed(&in, 8)) : cursor_fixed(&in, word);
    cursor_take(&in, is_gnu ? 0 : word);
    bool is_valid = !in.failed && size <= MAX_SECTION_BYTES && size / MAX_RATIO <= in.rest.size;
    free(info->unpacked[index]);
    void *bytes = info->unpacked[index] = is_valid ? malloc(size + 1) : NULL;
    if (is_valid && !bytes)
        return -ENOMEM;
    uLongf got = size;
    if (is_valid && type == COMPRESS_ZSTD)
        got = ZSTD_decompress(bytes, size, in.rest.data, in.rest.size);
    else if (is_valid)
        is_valid = uncompress(bytes, &got, in.rest.data, in.rest.size) == Z_OK;
    if (!is_valid || got != size)
        return error_set(err, -EINVAL,
                         "the compressed section %s at byte %" PRIu64 " is damaged, or above 4 GiB",
                         section->name, section->header.sh_offset);
    info->sections[index] = (struct span){bytes, size};
    return 0;
}

/* libdw takes it on trust that the last string ends. */
static void drop_unended_string(struct span *strings) {
    while (strings->size > 0 && ((const char *)strings->data)[strings->size - 1])
        strings->size--;
}

int debug_info_load(const struct elf_file *file, struct debug_info *ret, struct error *err) {
    *ret = (struct debug_info){file, .is_split = file->header.e_type != ET_EXEC &&
                                                 file->header.e_type != ET_DYN &&
                                                 !elf_file_has_dwarf(file)};
    for (struct elf_section section = {0}; elf_file_next(file, &section);) {
        const char *name = text_after(section.name, ".z") ?: text_after(section.name, ".");
        for (int i = 0; name && i < DEBUG_SECTION_COUNT; i++) {
            if (strcmp(name, name_of(i, ret->is_split && i != DEBUG_CU_INDEX) + 1) != 0)
                continue;
            ret->sections[i] = section.bytes;
            bool is_packed = section.name[1] == 'z' || (section.header.sh_flags & SHF_COMPRESSED);
            int r = is_packed ? unpack(ret, i, &section, err) : 0;
            if (r < 0)
                return r;
        }
    }
    drop_unended_string(&ret->sections[DEBUG_STR]);
    drop_unended_string(&ret->sections[DEBUG_LINE_STR]);
    return 0;
}

static Elf_Scn *add_section(Elf *elf, const char *name, Elf64_Word type, struct span bytes) {
    Elf_Scn *section = elf_newscn(elf);
    Elf_Data *data = elf_newdata(section);
    GElf_Shdr header = {(Elf64_Word)(name - names[0]), type, .sh_size = bytes.size};
    if (!data || !gelf_update_shdr(section, &header))
        return NULL;
    data->d_buf = (void *)bytes.data;
    data->d_size = bytes.size;
    return section;
}

/* libelf wants a descriptor, though it never writes to it. */
static int null_fd;
static void open_null(void) {
    null_fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
}

static bool assemble(struct debug_info *info) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_null);
    GElf_Ehdr header = info->file->header;
    header.e_phnum = header.e_shnum = 0;
    header.e_phoff = header.e_shoff = 0;
    header.e_shstrndx = 1;
    bool ok = (info->elf = elf_begin(null_fd, ELF_C_WRITE, NULL)) &&
              gelf_newehdr(info->elf, header.e_ident[EI_CLASS]) &&
              gelf_update_ehdr(info->elf, &header) &&
              add_section(info->elf, names[0], SHT_STRTAB, (struct span){names, sizeof(names)});
    for (int i = 0; i < DEBUG_LINE && ok; i++)
        ok = info->sections[i].size == 0 ||
             add_section(info->elf, name_of(i, info->is_split), SHT_PROGBITS, info->sections[i]);
    return ok;
}

int debug_info_open(struct debug_info *info, const struct debug_info *supplement,
                    struct error *err) {
    /* A supplement may hold nothing but strings, which libdw does not take for DWARF. */
    if (info->sections[DEBUG_INFO].size == 0)
        info->sections[DEBUG_INFO] = (struct span){"", 1};
    if (!assemble(info))
        return -ENOMEM;
    if (!(info->dwarf = dwarf_begin_elf(info->elf, DWARF_C_READ, NULL)))
        return error_set(err, -EINVAL, "damaged debug info: %s", dwarf_errmsg(-1));
    if (supplement)
        dwarf_setalt(info->dwarf, supplement->dwarf);
    return 0;
}

void debug_info_cleanup(struct debug_info *info) {
    dwarf_end(info->dwarf);
    elf_end(info->elf);
    for (int i = 0; i < DEBUG_SECTION_COUNT; i++)
        free(info->unpacked[i]);
    *info = (struct debug_info){0};
}

int debug_info_next(const struct debug_info *info, struct unit *unit, struct error *err) {
    uint64_t offset = unit->handle ? dwarf_dieoffset(&unit->root) : 0;
    int r = dwarf_get_units(info->dwarf, unit->handle, &unit->handle, &unit->version, &unit->type,
                            &unit->root, NULL);
    if (r == 0)
        r = dwarf_cu_info(unit->handle, NULL, NULL, NULL, NULL, &unit->split_id, NULL, NULL);
    if (r < 0)
        return error_set(err, -EINVAL, "a damaged unit after byte %" PRIu64 " of .debug_info: %s",
                         offset, dwarf_errmsg(-1));
    return r == 0;
}

static Dwarf_Attribute *find(Dwarf_Die *die, unsigned attribute, unsigned other,
                             Dwarf_Attribute *storage) {
    return dwarf_attr(die, attribute, storage) ?: other ? dwarf_attr(die, other, storage) : NULL;
}

const char *die_text(Dwarf_Die *die, unsigned attribute, unsigned other) {
    return dwarf_formstring(find(die, attribute, other, &(Dwarf_Attribute){0}));
}

uint64_t die_number(Dwarf_Die *die, unsigned attribute, unsigned other) {
    Dwarf_Attribute storage;
    Dwarf_Attribute *found = find(die, attribute, other, &storage);
    Dwarf_Word number = 0;
    /* libdw would look for the section that an offset leads into. */
    if (found && found->form == DW_FORM_sec_offset) {
        uint8_t offset_size = 4;
        dwarf_cu_info(found->cu, NULL, NULL, NULL, NULL, NULL, NULL, &offset_size);
        memcpy(&number, found->valp, offset_size);
        return number;
    }
    if (found && found->form == DW_FORM_data4) {
        memcpy(&number, found->valp, 4);
        return number;
    }
    return dwarf_formudata(found, &number) == 0 ? number : 0;
}
